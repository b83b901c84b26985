//! Compiles one source file with NVRTC or hipRTC.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpufleet_compat::internal::ReportedLibrary;
use gpufleet_compat::{AnyTarget, LibraryVersion};
use serde::{Deserialize, Serialize};

use crate::bindings::rtc::{Rtc, RtcError, RtcFlavour};
use crate::paths::file_name;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CompileJob {
    #[serde(rename = "kind")]
    pub(crate) compiler: ReportedLibrary,
    pub(crate) library: PathBuf,
    pub(crate) file: PathBuf,
    pub(crate) target: AnyTarget,
    pub(crate) names: Vec<String>,
    pub(crate) options: Vec<String>,
    pub(crate) output: Option<PathBuf>,
}

/// Also what `compile --json` prints.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CompileResult {
    compiler: String,
    version: Option<LibraryVersion>,
    pub(crate) path: PathBuf,
    /// The library's result code; 0 is success.
    result: u32,
    pub(crate) error: Option<String>,
    pub(crate) log: String,
    pub(crate) code_bytes: usize,
    pub(crate) lowered_names: BTreeMap<String, String>,
}

impl CompileJob {
    pub(super) fn perform(&self) -> Result<CompileResult, String> {
        let bytes = std::fs::read(&self.file).map_err(|error| file_error(&self.file, &error))?;
        let (source, ..) = encoding_rs::UTF_8.decode(&bytes);
        let rtc =
            Rtc::open(RtcFlavour::of(self.compiler), &self.library).map_err(|error| error.to_string())?;
        let mut compiled = CompileResult {
            compiler: self.compiler.name().to_owned(),
            version: rtc.version().ok().and_then(|version| version.dotted),
            path: self.library.clone(),
            ..CompileResult::default()
        };
        match self.compile(&rtc, &source, &mut compiled) {
            Ok(code) => {
                compiled.code_bytes = code.len();
                if let Some(output) = &self.output {
                    std::fs::write(output, code).map_err(|error| file_error(output, &error))?;
                }
            }
            Err(error) => {
                compiled.result = error.code().ok_or_else(|| error.to_string())?;
                compiled.error = Some(error.to_string());
            }
        }
        Ok(compiled)
    }

    /// The log and the lowered names go into `compiled`, which keeps them if a later call fails.
    fn compile(&self, rtc: &Rtc, source: &str, compiled: &mut CompileResult) -> Result<Vec<u8>, RtcError> {
        let mut program = rtc.create(source.as_bytes(), file_name(&self.file))?;
        for name in &self.names {
            program.add_name_expression(name)?;
        }
        let status = program.compile(&self.target, &self.options);
        compiled.log = program.log()?;
        status?;
        for name in &self.names {
            let lowered = program.lowered_name(name)?;
            compiled.lowered_names.insert(name.clone(), lowered);
        }
        program.code(&self.target)
    }
}

fn file_error(path: &Path, error: &std::io::Error) -> String {
    format!("{}: {error}", path.display())
}

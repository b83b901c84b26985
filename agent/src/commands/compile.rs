//! `gpufleet-agent compile`: compiles a kernel with the host's own NVRTC or hipRTC. It needs no GPU.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use gpufleet_compat::AnyTarget;
use gpufleet_compat::internal::ReportedLibrary;

use super::output::{exit_code, print, print_json};
use crate::child::{ChildTask, CompileJob, CompileResult, trusted_path};
use crate::probe::{ProbeArgs, Prober};

const MAX_SOURCE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct CompileArgs {
    /// The CUDA or HIP source
    file: PathBuf,

    /// A cubin (sm_90), PTX (compute_90) or AMD (gfx942) target
    #[arg(long)]
    target: AnyTarget,

    /// Print the lowered (mangled) name of this expression, such as 'kernel<float>'. May be repeated
    #[arg(long, value_name = "EXPRESSION")]
    name: Vec<String>,

    /// Write the code to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Use this environment's compiler [default: the first that has one]
    #[arg(long, value_name = "NAME")]
    environment: Option<PathBuf>,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    probe: ProbeArgs,

    /// The compiler's own options
    #[arg(last = true)]
    options: Vec<String>,
}

pub(super) fn run(args: CompileArgs) -> anyhow::Result<ExitCode> {
    let source = args.file.metadata().with_context(|| args.file.display().to_string())?;
    ensure!(source.len() <= MAX_SOURCE_BYTES, "{} is over the limit of 16 MiB", args.file.display());
    let prober = Prober::new(args.probe)?;
    let survey = prober.survey();

    let compiler = if matches!(args.target, AnyTarget::Amd(_)) {
        ReportedLibrary::Hiprtc
    } else {
        ReportedLibrary::Nvrtc
    };
    let environments = survey.choose_environments(args.environment.as_deref())?;
    let found = environments
        .into_iter()
        .find_map(|environment| Some((environment, environment.library_file(compiler)?)));
    let (environment, library) = found.with_context(|| {
        format!("found no {}; give --search the folder that has it", compiler.file_name())
    })?;

    let failed = |failure| anyhow!("cannot compile for {} with {}: {failure}", args.target, library.text());
    let job = CompileJob {
        compiler,
        library: trusted_path(library).map_err(failed)?,
        file: args.file,
        target: args.target.clone(),
        names: args.name,
        options: args.options,
        output: args.output,
    };
    let library_path = survey.library_path_of(environment);
    let compiled: CompileResult =
        prober.ask_with_full_timeout(ChildTask::Compile(job), &library_path).map_err(failed)?;
    if args.json {
        print_json(&compiled)?;
    } else {
        print(&render(&compiled))?;
    }
    Ok(exit_code(compiled.error.is_none()))
}

fn render(compiled: &CompileResult) -> String {
    let mut lines: Vec<_> = compiled.log.lines().map(str::to_owned).collect();
    for (name, lowered) in &compiled.lowered_names {
        lines.push(format!("{name} is {lowered}"));
    }
    let conclusion = match &compiled.error {
        Some(error) => error.clone(),
        None => format!("{} bytes of code", compiled.code_bytes),
    };
    lines.push(format!("{}: {conclusion}", compiled.path.display()));
    lines.join("\n") + "\n"
}

//! The one table of the GPU vendors' libraries, and the names that each goes by.

use serde::{Deserialize, Serialize};

use super::any_vendor::Vendor;

/// A library's files.
#[derive(Clone, Copy)]
struct Row {
    /// `cublasLt`, of `libcublasLt.so.12`.
    file_stem: &'static str,
    /// It holds kernels for many devices, and picks among them at run time.
    has_kernels: bool,
    /// It is split into files whose stems go on, as `cudnn_ops_infer` does.
    has_longer_names: bool,
}

impl Row {
    const fn new(file_stem: &'static str) -> Self {
        Self { file_stem, has_kernels: false, has_longer_names: false }
    }

    const fn with_kernels(self) -> Self {
        Self { has_kernels: true, ..self }
    }

    const fn and_longer_names(self) -> Self {
        Self { has_longer_names: true, ..self }
    }

    fn matches(&self, file_stem: &str) -> bool {
        if self.has_longer_names {
            file_stem.starts_with(self.file_stem)
        } else {
            file_stem == self.file_stem
        }
    }
}

macro_rules! reported_libraries {
    ($($variant:ident: $name:literal, $title:literal, $row:expr;)+) => {
        /// A library that agents look for. Of any other library, an inventory's silence says nothing.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum ReportedLibrary {
            $(#[doc = $title] $variant,)+
        }

        impl ReportedLibrary {
            /// In the order of a report.
            pub const ALL: [Self; [$($name),+].len()] = [$(Self::$variant),+];

            /// Its name in reports.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// Its name as its makers write it.
            pub const fn title(self) -> &'static str {
                match self {
                    $(Self::$variant => $title,)+
                }
            }

            const fn row(self) -> Row {
                match self {
                    $(Self::$variant => $row,)+
                }
            }
        }
    };
}

reported_libraries! {
    Cudart: "cudart", "cudart", Row::new("cudart");
    Cudnn: "cudnn", "cuDNN", Row::new("cudnn").with_kernels();
    Cublas: "cublas", "cuBLAS", Row::new("cublas").with_kernels();
    Cublaslt: "cublaslt", "cuBLASLt", Row::new("cublasLt").with_kernels();
    Cupti: "cupti", "CUPTI", Row::new("cupti").with_kernels();
    Cufft: "cufft", "cuFFT", Row::new("cufft").with_kernels();
    Cusolver: "cusolver", "cuSOLVER", Row::new("cusolver").with_kernels();
    Cusparse: "cusparse", "cuSPARSE", Row::new("cusparse").with_kernels();
    Nvrtc: "nvrtc", "NVRTC", Row::new("nvrtc");
    Nvjitlink: "nvjitlink", "nvJitLink", Row::new("nvJitLink");
    Nccl: "nccl", "NCCL", Row::new("nccl").with_kernels();
    Hip: "hip", "HIP", Row::new("amdhip64");
    Hiprtc: "hiprtc", "hipRTC", Row::new("hiprtc");
}

/// The libraries that agents do not look for, but built files hold or need.
const UNREPORTED: &[Row] = &[
    Row::new("cublasmp").with_kernels(),
    Row::new("cudss").with_kernels(),
    Row::new("cufftMp").with_kernels(),
    Row::new("cufftw").with_kernels(),
    Row::new("cufile").with_kernels(),
    Row::new("curand").with_kernels(),
    Row::new("cusolverMg").with_kernels(),
    Row::new("cusolverMp").with_kernels(),
    Row::new("cusparseLt").with_kernels(),
    Row::new("cutensor").with_kernels(),
    Row::new("cutensorMg").with_kernels(),
    Row::new("nppc").with_kernels(),
    Row::new("nppial").with_kernels(),
    Row::new("nppicc").with_kernels(),
    Row::new("nppidei").with_kernels(),
    Row::new("nppif").with_kernels(),
    Row::new("nppig").with_kernels(),
    Row::new("nppim").with_kernels(),
    Row::new("nppist").with_kernels(),
    Row::new("nppisu").with_kernels(),
    Row::new("nppitc").with_kernels(),
    Row::new("npps").with_kernels(),
    Row::new("nvcomp").with_kernels(),
    Row::new("nvinfer").with_kernels(),
    Row::new("nvinfer_plugin").with_kernels(),
    Row::new("nvjpeg").with_kernels(),
    Row::new("nvshmem_device").with_kernels(),
    Row::new("nvshmem_host").with_kernels(),
    Row::new("cudnn_adv").with_kernels().and_longer_names(),
    Row::new("cudnn_cnn").with_kernels().and_longer_names(),
    Row::new("cudnn_engines").with_kernels().and_longer_names(),
    Row::new("cudnn_ext").with_kernels().and_longer_names(),
    Row::new("cudnn_graph").with_kernels().and_longer_names(),
    Row::new("cudnn_ops").with_kernels().and_longer_names(),
    Row::new("cuda"),
    Row::new("nvfatbin"),
    Row::new("nvvm"),
    Row::new("MIOpen"),
    Row::new("hipblas"),
    Row::new("hipblaslt"),
    Row::new("hipfft"),
    Row::new("hiprand"),
    Row::new("hipsolver"),
    Row::new("hipsparse"),
    Row::new("rccl"),
    Row::new("rocblas"),
    Row::new("rocfft"),
    Row::new("rocrand"),
    Row::new("rocsolver"),
    Row::new("rocsparse"),
];

/// How the names of AMD's libraries begin, in lower case.
const AMD_PREFIXES: [&str; 4] = ["hip", "miopen", "rccl", "roc"];

impl ReportedLibrary {
    /// The library of this name in reports, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|library| library.name().eq_ignore_ascii_case(name))
    }

    /// Its file's name, without the version after `.so`.
    pub fn file_name(self) -> String {
        format!("lib{}.so", self.file_stem())
    }

    /// `cublasLt`, of `libcublasLt.so.12`.
    pub const fn file_stem(self) -> &'static str {
        self.row().file_stem
    }

    /// Whose GPUs it is for.
    pub fn vendor(self) -> Vendor {
        vendor_of_library(self.name())
    }
}

fn row_of_file(file_stem: &str) -> Option<Row> {
    let reported = ReportedLibrary::ALL.into_iter().map(ReportedLibrary::row);
    reported.chain(UNREPORTED.iter().copied()).find(|row| row.matches(file_stem))
}

/// Whether `lib{file_stem}.so` is one of the GPU vendors' libraries.
pub fn is_gpu_library(file_stem: &str) -> bool {
    row_of_file(file_stem).is_some()
}

/// Whether `lib{file_stem}.so` is one of NVIDIA's libraries that pick their kernels for the device at run time.
pub fn picks_its_kernels(file_stem: &str) -> bool {
    row_of_file(file_stem).is_some_and(|row| row.has_kernels)
}

/// Whose GPUs a library is for, by its name in lower case. People also name libraries that are not in the table.
pub(crate) fn vendor_of_library(name: &str) -> Vendor {
    let is_amds = AMD_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if is_amds { Vendor::Amd } else { Vendor::Nvidia }
}

/// A library's name as its makers write it, if it is one that agents report.
pub(crate) fn library_title(name: &str) -> &str {
    match ReportedLibrary::named(name) {
        // Its makers have no one way, so it stays as it was given.
        Some(ReportedLibrary::Cudart) | None => name,
        Some(library) => library.title(),
    }
}

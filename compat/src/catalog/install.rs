//! How to install a variant's wheels.

use itertools::Itertools;

use super::host::Host;
use super::variant::{Prebuilt, Variant};

const PYTORCH_INDEX: &str = "https://download.pytorch.org/whl";

pub(crate) struct Install {
    pub(crate) requirements: Vec<String>,
    /// The variant's name, if it comes from PyTorch's own index.
    torch_backend: Option<&'static str>,
}

impl Install {
    /// One way for all of `hosts`. `None` for an image.
    pub(crate) fn of<'h>(
        variant: &'static Variant,
        hosts: impl IntoIterator<Item = &'h Host>,
    ) -> Option<Self> {
        let Variant { version, name, pins, .. } = variant;
        // PyPI may have the variant for one architecture, and a build without CUDA for another.
        let is_on_pypi = hosts.into_iter().all(|host| {
            variant
                .build_for(&host.arch)
                .and_then(|build| build.wheel())
                .is_some_and(|wheel| wheel.is_on_pypi)
        });
        let (requirement, torch_backend) = match variant.package {
            Prebuilt::CudaImage => return None,
            Prebuilt::Jax => (format!("jax[{name}]=={version}"), None),
            Prebuilt::Torch if is_on_pypi => (format!("torch=={version}"), None),
            // Without the `+`, another variant of the release would satisfy it.
            Prebuilt::Torch => (format!("torch=={version}+{name}"), Some(name.as_str())),
        };
        Some(Self {
            requirements: [requirement].into_iter().chain(pins.iter().cloned()).collect(),
            torch_backend,
        })
    }

    pub(crate) fn index_url(&self) -> Option<String> {
        self.torch_backend.map(|name| format!("{PYTORCH_INDEX}/{name}"))
    }

    pub(crate) fn pip(&self) -> String {
        let index = self.index_url().map(|url| format!(" --index-url {url}")).unwrap_or_default();
        format!("pip install {}{index}", self.arguments())
    }

    pub(crate) fn uv(&self) -> String {
        let backend = self.torch_backend.map(|name| format!(" --torch-backend {name}")).unwrap_or_default();
        format!("uv pip install {}{backend}", self.arguments())
    }

    /// The tables' requirements have brackets and `<`, and no quote.
    fn arguments(&self) -> String {
        self.requirements.iter().map(|requirement| format!("'{requirement}'")).join(" ")
    }
}

//! `gpufleet check` on whole Python and conda environments, which the tests describe or build.

mod answer;
mod archives;
mod compilers;
mod described;
mod libraries;
mod links;
mod loaders;
mod neighbours;
mod opened;
mod owners;
mod packages;
mod policy;
mod unused_parts;
mod what_if;
mod workspace;

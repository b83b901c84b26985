//! The dialects that list a build's cubins and PTX.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::concerned::{describe_targets, groups_of, with_nodes};
use super::package_manager::{NIXPKGS, SPACK};
use super::writer::Writer;
use super::{Format, Refusal, nix_jetsons};
use crate::code::Code;
use crate::finding::{Fix, Note, RequestFix};
use crate::gpu::{AnyTarget, Capability, Llvm, Suffix, Target, tables};
use crate::plan::{Build, Group};
use crate::toolchain::TargetSet;

/// A build's images, on their way into one dialect.
pub(super) struct ArchList<'a> {
    build: &'a Build,
    format: Format,
    cubins: BTreeSet<Target>,
    /// Always plain.
    ptx: BTreeSet<Target>,
}

impl<'a> ArchList<'a> {
    pub(super) fn of(build: &'a Build, format: Format) -> Self {
        let cubins = build.targets.iter().filter_map(|target| match target {
            AnyTarget::Cubin(target) => Some(*target),
            _ => None,
        });
        Self {
            build,
            format,
            cubins: cubins.collect(),
            ptx: build.ptx.iter().map(|ptx| ptx.target.0).collect(),
        }
    }

    pub(super) fn gencode(&self) -> impl Iterator<Item = String> {
        let cubins = self.cubins.iter().map(|target| format!("arch={},code={target}", target.ptx()));
        cubins.chain(self.ptx.iter().map(|target| format!("arch={0},code={0}", target.ptx())))
    }

    pub(super) fn cmake(&self) -> String {
        let real = self.cubins.iter().map(|target| format!("{}-real", target.bare()));
        real.chain(self.ptx.iter().map(|target| format!("{}-virtual", target.bare()))).join(";")
    }

    /// `9.0a+PTX` would be suffixed PTX, so plain PTX always rides on a plain entry.
    pub(super) fn torch(mut self, writer: &mut Writer) -> Result<String, Refusal> {
        self.replace_families(writer, |_| true)?;
        self.add_ptx_carriers();
        // As `supported_arches` in torch.utils.cpp_extension.
        self.refuse_capabilities(|major, minor| {
            (major, minor) < (3, 5) || matches!((major, minor), (8, 8) | (10, 1))
        })?;
        let entry = |target: &Target| target.dotted() + if self.ptx.contains(target) { "+PTX" } else { "" };
        Ok(self.cubins.iter().map(entry).join(";"))
    }

    /// `compute_` means the cubin and its PTX.
    pub(super) fn xla(mut self, writer: &mut Writer) -> Result<String, Refusal> {
        self.replace_families(writer, |_| true)?;
        self.add_ptx_carriers();
        // cuda_configure.bzl of rules_ml_toolchain takes `a`, and pastes `90a` into TF_CUDA_COMPUTE_CAPABILITIES.
        // TensorFlow's gpu_device.cc reads that macro as a list of integers; JAX does not read it.
        let suffixed =
            self.cubins.iter().copied().filter(|target| target.suffix != Suffix::Plain).collect_vec();
        if !suffixed.is_empty() {
            let message = format!(
                "TensorFlow 2.22 does not compile with {} in HERMETIC_CUDA_COMPUTE_CAPABILITIES, though XLA and \
                 JAX take the suffix",
                describe_targets(self.build, &suffixed)
            );
            writer.note(Note::new(Code::ToolMayReject, message).fix(RequestFix::UseBaseline));
        }
        let entry = |t: &Target| if self.ptx.contains(t) { t.ptx().to_string() } else { t.to_string() };
        Ok(self.cubins.iter().map(entry).join(","))
    }

    /// Always the long form: the short one derives the virtual target from the lowest entry.
    pub(super) fn bazel(self) -> Result<String, Refusal> {
        self.refuse_capabilities(|major, minor| major < 3 || matches!((major, minor), (8, 8) | (10, 7)))?;
        let entry = |target: &Target| {
            let cubin = self.cubins.get(target).map(Target::to_string);
            let ptx = self.ptx.get(target).map(|target| target.ptx().to_string());
            format!("{}:{}", target.ptx(), cubin.into_iter().chain(ptx).join(","))
        };
        Ok(self.cubins.union(&self.ptx).map(entry).join(";"))
    }

    /// Paddle strips suffixes without a word, and ignores `CUDA_ARCH_PTX`.
    pub(super) fn paddle(self, writer: &mut Writer) -> Result<String, Refusal> {
        if let Some(target) = self.cubins.iter().find(|target| target.suffix != Suffix::Plain) {
            return Err(self.cannot_spell(*target, RequestFix::UseBaseline));
        }
        if let Some(group) = self.build.groups.iter().find(|group| group.may_need_ptx()) {
            return Err(self.refusal(&group.image, [group], Fix::UseToolkitWithCubin));
        }
        if !self.ptx.is_empty() {
            writer.warn(Code::PtxOmitted, "Paddle embeds no PTX, so GPUs added later will not run the build");
        }
        let targets = self.cubins.iter().map(|target| target.bare()).join(";");
        Ok(format!("-DCUDA_ARCH_NAME=Manual -DCUDA_ARCH_BIN={targets}"))
    }

    pub(super) fn clang(mut self, writer: &mut Writer) -> Result<String, Refusal> {
        self.replace_families(writer, |_| true)?;
        self.add_ptx_carriers();
        let in_some_llvm = TargetSet::of(None, Llvm::newest_known(), None);
        if let Some(target) = self.cubins.iter().find(|target| !in_some_llvm.contains(**target)) {
            return Err(self.cannot_spell(*target, RequestFix::StateLlvm));
        }
        let ptx = self.ptx.iter().map(|target| format!(" --cuda-include-ptx={target}")).join("");
        // clang 22 knows CUDA up to 12.9, and by itself writes ISA 8.8 even for a target that needs more.
        let needed =
            self.cubins.iter().filter_map(|target| tables().target(*target)).map(|row| row.min_ptx_isa).max();
        let isa =
            needed.filter(|isa| isa.major >= 9).map(|isa| format!(" --cuda-feature={}", isa.llvm_feature()));
        let arches = self.cubins.iter().join(",");
        Ok(format!("--offload-arch={arches} --no-cuda-include-ptx=all{ptx}{}", isa.unwrap_or_default()))
    }

    /// Spack embeds PTX for every entry.
    pub(super) fn spack(mut self, writer: &mut Writer) -> Result<String, Refusal> {
        self.carry_ptx_beside_families(writer)?;
        SPACK.check(writer, self.build, &self.cubins)?;
        Ok(format!("cuda_arch={}", self.cubins.iter().map(|target| target.bare()).join(",")))
    }

    /// Nixpkgs embeds PTX for the last entry only.
    pub(super) fn nix(mut self, writer: &mut Writer) -> Result<String, Refusal> {
        // The lowest PTX compiles for every device that a higher one does.
        let last = self.ptx.first().copied();
        if let Some(kept) = last.filter(|_| self.ptx.len() > 1) {
            let dropped = self.ptx.iter().skip(1).map(|target| target.ptx()).join(", ");
            writer
                .warn(Code::PtxOmitted, format!("Nixpkgs embeds one PTX: {} replaces {dropped}", kept.ptx()));
            self.ptx = BTreeSet::from([kept]);
        }
        self.carry_ptx_beside_families(writer)?;
        NIXPKGS.check(writer, self.build, &self.cubins)?;
        nix_jetsons::check_mix(writer, self.build, &self.cubins)?;
        let ordered = self.cubins.iter().copied().filter(|target| Some(*target) != last).chain(last);
        Ok(format!("[ {} ]", ordered.map(|target| format!("\"{}\"", target.dotted())).join(" ")))
    }

    /// For dialects that have no PTX without its cubin.
    fn add_ptx_carriers(&mut self) {
        self.cubins.extend(&self.ptx);
    }

    /// nvcc refuses sm_N beside sm_Nf, and a plain sm_103 would shadow sm_100f on its own device.
    fn carry_ptx_beside_families(&mut self, writer: &mut Writer) -> Result<(), Refusal> {
        let majors: Vec<_> = self.ptx.iter().map(|target| target.capability.major).collect();
        self.replace_families(writer, |capability| majors.contains(&capability.major))?;
        self.add_ptx_carriers();
        Ok(())
    }

    /// Writes the `a` target of each family member in the fleet, in place of the `f` targets that `which` picks.
    fn replace_families(
        &mut self,
        writer: &mut Writer,
        which: impl Fn(Capability) -> bool,
    ) -> Result<(), Refusal> {
        let is_replaced = |target: &Target| target.suffix == Suffix::Family && which(target.capability);
        let families = self.cubins.extract_if(.., is_replaced).collect_vec();
        if families.is_empty() {
            return Ok(());
        }
        let nameable = TargetSet::of(self.build.toolkit, writer.query.llvm, None);
        let members = self.build.family_members().into_iter().filter(|member| which(*member));
        let members = members.map(|capability| Target { capability, suffix: Suffix::Arch }).collect_vec();
        if let Some(member) = members.iter().find(|member| !nameable.contains(**member)) {
            let is_of_member = |group: &&Group| group.capability.nvidia() == Some(member.capability);
            let groups = self.build.groups.iter().filter(is_of_member).collect_vec();
            let images = groups.iter().map(|group| &group.image).dedup().join(", ");
            return Err(self.refusal(&images, groups, Fix::UseNewerToolkit(*member)));
        }
        let format = self.format;
        let from = families.iter().join(", ");
        let to = members.iter().join(", ");
        writer.warn(
            Code::FamilyExpanded,
            format!("The format {format} cannot hold {from} here, and has {to} instead"),
        );
        self.cubins.extend(members);
        Ok(())
    }

    fn refuse_capabilities(&self, unknown_to_tool: impl Fn(u8, u8) -> bool) -> Result<(), Refusal> {
        let mut targets = self.cubins.union(&self.ptx);
        match targets.find(|target| unknown_to_tool(target.capability.major, target.capability.minor)) {
            Some(target) => Err(self.cannot_spell(*target, RequestFix::ChooseOtherToolkit)),
            None => Ok(()),
        }
    }

    fn cannot_spell(&self, target: Target, fix: RequestFix) -> Refusal {
        self.refusal(&target, groups_of(self.build, &[target]), fix.into())
    }

    fn refusal(
        &self,
        image: &impl std::fmt::Display,
        groups: impl IntoIterator<Item = &'a Group>,
        fix: Fix,
    ) -> Refusal {
        let cause = format!("The format {} cannot spell {}.", self.format, with_nodes(image, groups));
        Refusal::new(Code::TargetUnspellable, cause).fix(fix)
    }
}

//! The table of codes. docs/codes.md says what each one means, and a test holds it to this table.

use super::severity::CodeSeverity;

macro_rules! codes {
    ($(#[doc = $meaning:literal] $subject:ident { $($variant:ident = $word:literal, $severity:ident;)+ })+) => {
        /// Every code that a plan, a check, a report or an error can carry.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Code {
            $($(#[doc = $word] $variant,)+)+
        }

        /// What a code is about.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Subject {
            $(#[doc = $meaning] $subject,)+
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$($(Self::$variant,)+)+];

            /// The code's word.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $($(Self::$variant => $word,)+)+
                }
            }

            /// `None` for a word that this release does not know.
            pub fn parse(word: &str) -> Option<Self> {
                match word {
                    $($($word => Some(Self::$variant),)+)+
                    _ => None,
                }
            }

            /// How much it matters.
            pub const fn severity(self) -> CodeSeverity {
                match self {
                    $($(Self::$variant => CodeSeverity::$severity,)+)+
                }
            }

            pub(crate) const fn subject(self) -> Subject {
                match self {
                    $($(Self::$variant)|+ => Subject::$subject,)+
                }
            }
        }
    };
}

codes! {
    /// In a node's `problems`, from its agent, an import or the server.
    Report {
        NoGpu = "no_gpu", Broken;
        DriverMissing = "driver_missing", Broken;
        CudaInitFailed = "cuda_init_failed", Broken;
        StubLibcuda = "stub_libcuda", Broken;
        DriverMismatch = "driver_mismatch", Broken;
        CudaCompatOutdated = "cuda_compat_outdated", Broken;
        CudaCompatUnsupported = "cuda_compat_unsupported", Broken;
        FabricNotReady = "fabric_not_ready", Broken;
        MigUnconfigured = "mig_unconfigured", Broken;
        CudaUnreadable = "cuda_unreadable", Broken;
        GpuNotListed = "gpu_not_listed", Broken;
        GpuLost = "gpu_lost", Broken;
        GpuUnreadable = "gpu_unreadable", Broken;
        ProbeCrashed = "probe_crashed", Broken;
        ProbeHung = "probe_hung", Broken;
        SelftestFailed = "selftest_failed", Broken;
        IdentityConflict = "identity_conflict", Hazard;
        ClaimantRefused = "claimant_refused", Broken;
        LibraryStubLibcuda = "library_stub_libcuda", Hazard;
        LibraryUnloadable = "library_unloadable", Hazard;
        LibrarySelftestFailed = "library_selftest_failed", Hazard;
        PartialView = "partial_view", Notice;
        QueryFailed = "query_failed", Notice;
        GpuNotDescribed = "gpu_not_described", Notice;
        NvmlUnavailable = "nvml_unavailable", Notice;
        LibraryProbeFailed = "library_probe_failed", Notice;
        LibraryVersionUnknown = "library_version_unknown", Notice;
        LibrarySearchFailed = "library_search_failed", Notice;
        LibraryLimitReached = "library_limit_reached", Notice;
    }
    /// About a node, whatever is built for it. The list of problems has these too.
    Node {
        DriverDroppedDevice = "driver_dropped_device", Broken;
        DriverPredatesDevice = "driver_predates_device", Broken;
        OpenModuleRequired = "open_module_required", Broken;
        TablesContradicted = "tables_contradicted", Hazard;
        DeviceUnknown = "device_unknown", Notice;
        DriverUnknown = "driver_unknown", Notice;
        NodeIgnored = "node_ignored", Notice;
        NodeSilent = "node_silent", Notice;
        RetirementHeld = "retirement_held", Hazard;
        TablesOutdated = "tables_outdated", Notice;
    }
    /// About the libraries of one environment.
    Libraries {
        CudnnDroppedDevice = "cudnn_dropped_device", Hazard;
        CublasStreamCorruption = "cublas_stream_corruption", Hazard;
        CudnnMultiGpu = "cudnn_multi_gpu", Hazard;
        CudnnAbiBreak = "cudnn_abi_break", Hazard;
        PtxasMiscompiles = "ptxas_miscompiles", Hazard;
        PtxasLacksDevice = "ptxas_lacks_device", Hazard;
        NvjitlinkTooOld = "nvjitlink_too_old", Hazard;
        NvrtcLacksDevice = "nvrtc_lacks_device", Hazard;
        NvrtcNewerThanDriver = "nvrtc_newer_than_driver", Hazard;
        CuptiNewerThanDriver = "cupti_newer_than_driver", Hazard;
        RuntimeLacksDevice = "runtime_lacks_device", Hazard;
        RuntimeNewerThanDriver = "runtime_newer_than_driver", Hazard;
        HeadersMismatch = "headers_mismatch", Hazard;
        LibraryShadowed = "library_shadowed", Hazard;
    }
    /// About one plan, format or check.
    Answer {
        NodeBroken = "node_broken", Broken;
        DeviceDropped = "device_dropped", Hazard;
        DriverTooOld = "driver_too_old", Hazard;
        PtxTooNew = "ptx_too_new", Hazard;
        NoKernelImage = "no_kernel_image", Hazard;
        FeatureUnavailable = "feature_unavailable", Hazard;
        NoCommonToolkit = "no_common_toolkit", Hazard;
        CompressionUnsupported = "compression_unsupported", Hazard;
        WrongHostArch = "wrong_host_arch", Hazard;
        LibraryTooOld = "library_too_old", Hazard;
        LibraryMissing = "library_missing", Hazard;
        LibraryHazard = "library_hazard", Hazard;
        DeviceTooNew = "device_too_new", Notice;
        OldestDriver = "oldest_driver", Notice;
        MinorVersionCompatibility = "minor_version_compatibility", Notice;
        RunsCompatible = "runs_compatible", Notice;
        RunsJit = "runs_jit", Notice;
        DeviceRenamed = "device_renamed", Notice;
        GenericTarget = "generic_target", Notice;
        LlvmUnchecked = "llvm_unchecked", Notice;
        NodeDegraded = "node_degraded", Notice;
        NodeUnseen = "node_unseen", Notice;
        NoNodes = "no_nodes", Notice;
        SnapshotStale = "snapshot_stale", Notice;
        SnapshotExpired = "snapshot_expired", Notice;
        DataRestored = "data_restored", Notice;
        FamilyExpanded = "family_expanded", Notice;
        PtxOmitted = "ptx_omitted", Notice;
        LlvmAssumed = "llvm_assumed", Notice;
        ToolMayReject = "tool_may_reject", Notice;
        VariableOmitted = "variable_omitted", Notice;
        ToolkitUnknown = "toolkit_unknown", Notice;
        OrinUnconfirmed = "orin_unconfirmed", Notice;
        CompilerLacksDevice = "compiler_lacks_device", Hazard;
        VariantMissing = "variant_missing", Hazard;
        RequirementUnmet = "requirement_unmet", Hazard;
        BrandUnknown = "brand_unknown", Notice;
        CudaCompatUsed = "cuda_compat_used", Notice;
        CudaCompatUnknown = "cuda_compat_unknown", Notice;
        PlatformUnread = "platform_unread", Notice;
        EnvironmentOffPath = "environment_off_path", Notice;
        OptionalPart = "optional_part", Notice;
        CpuBuild = "cpu_build", Notice;
        FileUnread = "file_unread", Notice;
        ReadOutside = "read_outside", Notice;
        PolicyUnused = "policy_unused", Notice;
        ImageUnknown = "image_unknown", Notice;
        LibrariesUnknown = "libraries_unknown", Notice;
        BinaryUnchecked = "binary_unchecked", Notice;
        VendorUnchecked = "vendor_unchecked", Notice;
        LibraryUnchecked = "library_unchecked", Notice;
        ClusterUnknown = "cluster_unknown", Notice;
        NodeUnlisted = "node_unlisted", Notice;
        PlacedByName = "placed_by_name", Notice;
        NoPrebuilt = "no_prebuilt", Hazard;
        FactsRead = "facts_read", Notice;
        NewerMayExist = "newer_may_exist", Notice;
        PlanIncomplete = "plan_incomplete", Error;
        SeveralBuilds = "several_builds", Error;
        UnknownBuild = "unknown_build", Error;
        WrongVendor = "wrong_vendor", Error;
        TargetUnspellable = "target_unspellable", Error;
        NoPortablePtx = "no_portable_ptx", Error;
        ToolkitRequired = "toolkit_required", Error;
    }
    /// About one request to the server.
    Request {
        InvalidQuery = "invalid_query", Error;
        InvalidPath = "invalid_path", Error;
        InvalidHeader = "invalid_header", Error;
        InvalidBody = "invalid_body", Error;
        MalformedJson = "malformed_json", Error;
        BodyUnreadable = "body_unreadable", Error;
        BodyTimeout = "body_timeout", Error;
        BodyTooLarge = "body_too_large", Error;
        UnsupportedEncoding = "unsupported_encoding", Error;
        Unauthorized = "unauthorized", Error;
        Forbidden = "forbidden", Error;
        EnrolmentNeeded = "enrolment_needed", Error;
        ForeignOrigin = "foreign_origin", Error;
        RouteNotFound = "route_not_found", Error;
        NodeNotFound = "node_not_found", Error;
        TokenNotFound = "token_not_found", Error;
        ArtifactNotFound = "artifact_not_found", Error;
        ArtifactLimitReached = "artifact_limit_reached", Error;
        VerdictsNotCurrent = "verdicts_not_current", Error;
        NotInTables = "not_in_tables", Error;
        MethodNotAllowed = "method_not_allowed", Error;
        ReportWanted = "report_wanted", Error;
        ReportOutdated = "report_outdated", Error;
        TooManyClaimants = "too_many_claimants", Error;
        IdempotencyKeyUsed = "idempotency_key_used", Error;
        LabelIsReported = "label_is_reported", Error;
        NothingListed = "nothing_listed", Error;
        PruneChangesPlan = "prune_changes_plan", Error;
        TokensOff = "tokens_off", Error;
        InternalError = "internal_error", Error;
        DatabaseFault = "database_fault", Error;
        DatabaseUnavailable = "database_unavailable", Error;
        NotLoaded = "not_loaded", Error;
        ServerBusy = "server_busy", Error;
    }
}

//! `/compat/*`: the tables themselves.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use gpufleet_compat::internal::Code;
use gpufleet_compat::{AnyTarget, Llvm, PtxIsa, Support, TargetSupport, Toolkit};
use utoipa_axum::routes;

use crate::http::app::Routes;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{NoParams, Segment};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(describe_toolkit))
        .routes(routes!(describe_llvm))
        .routes(routes!(describe_isa))
        .routes(routes!(describe_target))
}

pub(crate) fn not_in_tables(what: impl Display) -> ApiError {
    let detail = format!("{what} is not in this server's tables; if it is new, upgrade gpufleet.");
    ApiError::new(StatusCode::NOT_FOUND, Code::NotInTables, detail)
}

fn if_in_tables<T>(found: Option<T>, what: impl Display) -> ApiResult<Json<T>> {
    found.map(Json).ok_or_else(|| not_in_tables(what))
}

/// Describe a CUDA toolkit
///
/// The targets that its ptxas builds, and the PTX ISAs that it reads. The toolkit writes the newest of these ISAs.
#[utoipa::path(get, path = "/compat/cuda/{version}", tag = "compat",
    params(("version" = Toolkit, Path, description = "The toolkit.")),
    responses((status = OK, description = "What it supports.", body = Support), (status = NOT_FOUND)))]
async fn describe_toolkit(Segment(toolkit): Segment<Toolkit>, _: NoParams) -> ApiResult<Json<Support>> {
    if_in_tables(Support::of_toolkit(toolkit), format!("CUDA {toolkit}"))
}

/// Describe an LLVM release
///
/// The targets and PTX ISAs that its NVPTX back end emits.
#[utoipa::path(get, path = "/compat/llvm/{version}", tag = "compat",
    params(("version" = Llvm, Path, description = "The release.")),
    responses((status = OK, description = "What it supports.", body = Support), (status = NOT_FOUND)))]
async fn describe_llvm(Segment(llvm): Segment<Llvm>, _: NoParams) -> ApiResult<Json<Support>> {
    if_in_tables(Support::of_llvm(llvm), format!("LLVM {llvm}"))
}

/// Describe a PTX ISA
///
/// The targets that this ISA can name, and the list of ISAs up to this one.
#[utoipa::path(get, path = "/compat/ptx/{version}", tag = "compat",
    params(("version" = PtxIsa, Path, description = "The ISA.")),
    responses((status = OK, description = "What it supports.", body = Support), (status = NOT_FOUND)))]
async fn describe_isa(Segment(isa): Segment<PtxIsa>, _: NoParams) -> ApiResult<Json<Support>> {
    if_in_tables(Support::of_isa(isa), format!("PTX ISA {isa}"))
}

/// Describe a target
///
/// The tools that it needs, and the devices that run its machine code and its PTX.
#[utoipa::path(get, path = "/compat/targets/{target}", tag = "compat",
    params(("target" = AnyTarget, Path, description = "The target: `sm_90a`, `9.0a`, `90a` or `gfx942`.")),
    responses((status = OK, description = "What it needs.", body = TargetSupport), (status = NOT_FOUND)))]
async fn describe_target(Segment(target): Segment<AnyTarget>, _: NoParams) -> ApiResult<Json<TargetSupport>> {
    if_in_tables(TargetSupport::of(&target), target)
}

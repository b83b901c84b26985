//! The part of a form that imagines another fleet, and the change that it stands for.

use std::sync::Arc;

use gpufleet_compat::internal::FleetView;
use gpufleet_compat::{
    AssumedDriver, Device, Driver, DriverVersion, Fleet, GpuModel, Host, HostArch, Labels, Node, Report,
    Selector, Text, Timestamp, WhatIf,
};
use maud::{Markup, html};
use serde::Deserialize;

use super::controls;
use super::page_query::{PageQuery, WHAT_IF};
use crate::http::error::{ApiError, ApiResult};

/// No host has a name with a colon.
pub(super) const NEW_NODE: &str = "what-if:new";

#[derive(Deserialize)]
struct WhatIfFields {
    assume_driver: Option<DriverVersion>,
    assume_on: Option<Selector>,
    add_gpu: Option<Text>,
    add_driver: Option<DriverVersion>,
    add_arch: Option<HostArch>,
    add_labels: Option<Text>,
    drop: Option<Selector>,
}

/// `None` if the page is about the real fleet.
pub(super) fn read(params: &PageQuery) -> ApiResult<Option<WhatIf>> {
    let given = params.only(&WHAT_IF);
    if given.is_empty() {
        return Ok(None);
    }
    let fields: WhatIfFields = given.read()?;
    let mut change = WhatIf::default();
    match &fields.add_gpu {
        Some(gpu) => change.add.push(new_node(gpu, &fields)?),
        None if given.only(&["add_driver", "add_arch", "add_labels"]).is_empty() => {}
        None => {
            return Err(ApiError::invalid_query("Name the GPU to add, or clear its driver, host and labels"));
        }
    }
    if fields.assume_driver.is_some() {
        let mut assumed = AssumedDriver::default();
        assumed.version = fields.assume_driver;
        assumed.selector = fields.assume_on;
        change.assume.push(assumed);
    } else if fields.assume_on.is_some() {
        return Err(ApiError::invalid_query(
            "Give the driver to upgrade to, or clear \"Only on these nodes\"",
        ));
    }
    change.drop = fields.drop;
    Ok(Some(change))
}

/// The fleet that a page is about.
pub(super) fn view(fleet: Arc<Fleet>, now: Timestamp, change: Option<&WhatIf>) -> ApiResult<FleetView> {
    let real = FleetView::new(fleet, now);
    let Some(change) = change else { return Ok(real) };
    Ok(real.imagine(change)?)
}

fn new_node(gpu: &Text, fields: &WhatIfFields) -> ApiResult<Node> {
    let mut device = Device::default();
    if let Some(model) = GpuModel::named(gpu.as_str()) {
        device.name = Some(gpu.clone());
        device.capability = Some(model.capability.clone());
    } else {
        let unknown = format!(
            "The name {gpu} matches no GPU in the tables, or several; give its compute capability, such as 10.0"
        );
        device.capability = Some(gpu.as_str().parse().map_err(|_| ApiError::invalid_query(unknown))?);
    }
    let (mut driver, mut host, mut report) = (Driver::default(), Host::default(), Report::default());
    driver.version = fields.add_driver.clone();
    host.arch = fields.add_arch.clone();
    report.driver = Some(driver);
    report.host = Some(host);
    report.devices.push(device);
    for pair in fields.add_labels.iter().flat_map(|labels| labels.as_str().split(',')) {
        report.labels.extend([Labels::parse_pair(pair).map_err(ApiError::invalid_query)?]);
    }
    Ok(Node::new(NEW_NODE.parse().map_err(ApiError::internal)?, report))
}

pub(super) fn fields(params: &PageQuery) -> Markup {
    let text = |name, label, example| controls::text(params, name, label, example);
    html! {
        details #what-if open[!params.only(&WHAT_IF).is_empty()] {
            summary { "What if…" }
            div.fields {
                (text("assume_driver", "Upgrade drivers to", "580.65.06"))
                (text("assume_on", "Only on these nodes", "pool=train"))
            }
            div.fields {
                (text("add_gpu", "Add this GPU", "B200, or 10.0"))
                (text("add_driver", "With driver", "580.65.06"))
                (text("add_arch", "On host", "x86_64"))
                (text("add_labels", "With labels", "pool=train"))
            }
            div.fields { (text("drop", "Retire these nodes", "pool=old")) }
            p.muted { "Nothing is stored. If you upgrade the drivers of all nodes, the added node gets that driver too." }
        }
    }
}

/// `real` is the address of the same page without the change.
pub(super) fn banner(real: &str) -> Markup {
    html! {
        p #imagined .note.warn role="status" {
            "This fleet is imagined. Nothing is stored. " a href=(real) { "Back to the real one" }
        }
    }
}

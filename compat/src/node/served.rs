//! A node in a server's answer, which may have GPUs of a vendor that this release lacks.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Node;
use crate::gpu::{GpuCapability, Vendor};
use crate::value::take_unrecognized;

/// Reads as a [`Node`] does, but keeps a vendor or capability that a report would be refused for.
#[derive(Debug)]
pub struct ServedNode(pub Node);

impl<'de> Deserialize<'de> for ServedNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        // An export reads every node of a fleet, so the slower way is for the nodes that need it.
        let node = serde_json::from_str(json.get()).or_else(|_| with_unrecognized_words(json.get()));
        node.map(Self).map_err(D::Error::custom)
    }
}

/// What was taken out of one device.
struct UnrecognizedWords {
    vendor: Option<String>,
    capability: Option<String>,
}

fn with_unrecognized_words(json: &str) -> serde_json::Result<Node> {
    let mut json: Value = serde_json::from_str(json)?;
    let mut taken = Vec::new();
    for device in json.get_mut("devices").and_then(Value::as_array_mut).into_iter().flatten() {
        let vendor = take_unrecognized::<Vendor>(device, "vendor", Value::Null);
        let capability = take_unrecognized::<GpuCapability>(device, "capability", Value::Null);
        taken.push(UnrecognizedWords { vendor, capability });
    }
    let mut node: Node = serde_json::from_value(json)?;
    for (device, words) in node.report.devices.iter_mut().zip(taken) {
        device.unrecognized_vendor = words.vendor.map(String::into_boxed_str);
        if let Some(word) = words.capability {
            device.capability = Some(GpuCapability::Unrecognized(word));
        }
    }
    Ok(node)
}

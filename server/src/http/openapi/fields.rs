//! Gives each field of each schema the value that it has in an example body.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::{items, members, referenced, remove};

pub(super) fn complete(schemas: &mut Value, bodies: &[(&str, Value)]) {
    let mut found = BTreeMap::new();
    for (name, body) in bodies {
        collect(schemas, format!("/{name}"), body, &mut found);
    }
    for (pointer, value) in found {
        if let Some(field) = schemas.pointer_mut(&pointer)
            && field.get("examples").is_none()
        {
            field["examples"] = json!([value]);
        }
    }
    lift_descriptions(schemas);
}

/// Walks `value` along the schema at `pointer`, keeping each field's first value that says something.
fn collect<'a>(schemas: &Value, pointer: String, value: &'a Value, found: &mut BTreeMap<String, &'a Value>) {
    let Some(schema) = schemas.pointer(&pointer) else { return };
    if let Some(name) = referenced(schema) {
        return collect(schemas, format!("/{name}"), value, found);
    }
    for combination in ["allOf", "oneOf"] {
        for index in 0..schema[combination].as_array().map_or(0, Vec::len) {
            collect(schemas, format!("{pointer}/{combination}/{index}"), value, found);
        }
    }
    for item in value.as_array().into_iter().flatten() {
        collect(schemas, format!("{pointer}/items"), item, found);
    }
    for (name, value) in value.as_object().into_iter().flatten() {
        let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        if !is_empty {
            let field = format!("{pointer}/properties/{name}");
            found.entry(field.clone()).or_insert(value);
            collect(schemas, field, value, found);
        }
    }
}

/// utoipa puts an optional field's description on one branch of a `oneOf`, where readers do not show it.
fn lift_descriptions(schema: &mut Value) {
    let mut branches = items(schema, "oneOf").iter_mut();
    if let Some(description) = branches.find_map(|branch| remove(branch, "description")) {
        schema["description"] = description;
    }
    for item in schema.as_array_mut().into_iter().flatten() {
        lift_descriptions(item);
    }
    for (_, member) in members(schema) {
        lift_descriptions(member);
    }
}

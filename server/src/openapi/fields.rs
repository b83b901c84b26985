//! Gives each field of each schema the value that it has in an example body.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::members;

/// The name of the schema that `schema` refers to.
pub(super) fn referenced(schema: &Value) -> Option<&str> {
    schema.get("$ref")?.as_str()?.strip_prefix("#/components/schemas/")
}

pub(super) fn complete(schemas: &mut Value, bodies: &[(&str, Value)]) {
    let mut found = BTreeMap::new();
    for (name, body) in bodies {
        collect(schemas, format!("/{name}"), body, &mut found);
    }
    for (pointer, value) in found {
        if let Some(field) = schemas.pointer_mut(&pointer).filter(|field| field.get("examples").is_none()) {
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
        if !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()) {
            let field = format!("{pointer}/properties/{name}");
            found.entry(field.clone()).or_insert(value);
            collect(schemas, field, value, found);
        }
    }
}

/// utoipa puts an optional field's description on one branch of a `oneOf`, where readers do not show it.
fn lift_descriptions(schema: &mut Value) {
    let branches = schema.get_mut("oneOf").and_then(Value::as_array_mut).into_iter().flatten();
    if let Some(description) = { branches }.find_map(|branch| branch.as_object_mut()?.remove("description")) {
        schema["description"] = description;
    }
    schema.as_array_mut().into_iter().flatten().for_each(lift_descriptions);
    members(schema).for_each(|(_, child)| lift_descriptions(child));
}

//! The served OpenAPI document keeps all that a release's document promised.

use serde_json::{Value, json};

use super::Release;
use super::schema::{Direction, SchemaComparison, items, members};
use crate::harness::Server;

/// Removes the text for people. A field may be named as one of these keywords, so names of fields stay.
pub(super) fn strip_wording(value: &mut Value) {
    if let Value::Array(list) = value {
        list.iter_mut().for_each(strip_wording);
    }
    let Value::Object(object) = value else { return };
    object
        .retain(|keyword, _| !["description", "summary", "example", "examples"].contains(&keyword.as_str()));
    for (keyword, child) in object {
        match child {
            Value::Object(fields) if keyword == "properties" => fields.values_mut().for_each(strip_wording),
            _ => strip_wording(child),
        }
    }
}

fn breaks(released: &Value, current: &Value) -> Vec<String> {
    let mut comparison = SchemaComparison::new(released, current);
    for (name, _) in members(&released["components"]["schemas"]) {
        if current["components"]["schemas"].get(name).is_none() {
            comparison.breaks.push(format!("the schema {name} is gone"));
        }
    }
    for (path, methods) in members(&released["paths"]) {
        for (method, operation) in members(methods) {
            let route = format!("{} {path}", method.to_uppercase());
            match current["paths"][path].get(method) {
                Some(now) => Operation { route, comparison: &mut comparison }.compare(operation, now),
                None => comparison.breaks.push(format!("{route}: it is gone")),
            }
        }
    }
    comparison.breaks
}

/// Compares one method of one path.
struct Operation<'a, 'b> {
    route: String,
    comparison: &'b mut SchemaComparison<'a>,
}

impl<'a> Operation<'a, '_> {
    fn note(&mut self, change: &str) {
        self.comparison.breaks.push(format!("{}: {change}", self.route));
    }

    fn compare(&mut self, released: &'a Value, current: &'a Value) {
        // Generated clients name their methods and classes after these two.
        for keyword in ["operationId", "tags"] {
            if released[keyword] != current[keyword] {
                self.note(&format!("{keyword} is no longer {}", released[keyword]));
            }
        }
        self.parameters(&released["parameters"], &current["parameters"]);

        let released_body = &released["requestBody"];
        let current_body = &current["requestBody"];
        if is_newly_required(released_body, current_body) {
            self.note("a body is required now");
        }
        self.content("the body", released_body, current_body, Direction::Request);

        for (status, response) in members(&released["responses"]) {
            match current["responses"].get(status) {
                Some(now) => self.response(status, response, now),
                None => self.note(&format!("the status {status} is gone")),
            }
        }
    }

    fn parameters(&mut self, released: &'a Value, current: &'a Value) {
        for parameter in items(released) {
            let name = parameter["name"].as_str().unwrap();
            let Some(now) = namesake(current, parameter) else {
                self.note(&format!("the parameter {name} is gone"));
                continue;
            };
            let at = format!("{}: {name}", self.route);
            self.comparison.compare(&at, &parameter["schema"], &now["schema"], Direction::Request);
        }
        for parameter in items(current) {
            if is_newly_required(namesake(released, parameter).unwrap_or(&Value::Null), parameter) {
                self.note(&format!("the parameter {} is required now", parameter["name"].as_str().unwrap()));
            }
        }
    }

    fn response(&mut self, status: &str, released: &'a Value, current: &'a Value) {
        for (header, _) in members(&released["headers"]) {
            if current["headers"].get(header).is_none() {
                self.note(&format!("{status} has lost the header {header}"));
            }
        }
        self.content(status, released, current, Direction::Response);
    }

    fn content(&mut self, what: &str, released: &'a Value, current: &'a Value, direction: Direction) {
        for (content_type, media) in members(&released["content"]) {
            let at = format!("{}: {what}", self.route);
            match current["content"].get(content_type) {
                Some(now) => self.comparison.compare(&at, &media["schema"], &now["schema"], direction),
                None => self.note(&format!("{what} is no longer {content_type}")),
            }
        }
    }
}

fn namesake<'a>(parameters: &'a Value, parameter: &Value) -> Option<&'a Value> {
    items(parameters).find(|other| other["name"] == parameter["name"] && other["in"] == parameter["in"])
}

fn is_newly_required(released: &Value, current: &Value) -> bool {
    current["required"] == true && released["required"] != true
}

#[test]
fn every_released_route_and_field_is_kept() {
    let served = Server::start().get("/openapi.json").json();
    for release in Release::all() {
        let released: Value = release.json("openapi.json");
        assert!(members(&released["paths"]).count() > 0);
        release.assert_unbroken(&breaks(&released, &served));
    }
}

/// One route, which takes an `Order` and answers with a `Bill`.
fn example() -> Value {
    let named = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
    let content = |name| json!({"application/json": {"schema": named(name)}});
    let operation = json!({
        "operationId": "order",
        "parameters": [{"in": "query", "name": "limit", "schema": {"type": "integer", "maximum": 10}}],
        "requestBody": {"content": content("Order")},
        "responses": {"200": {"content": content("Bill"), "headers": {"ETag": {}}}, "404": {}},
    });
    let order = json!({"type": "object", "required": ["size"], "properties": {
        "size": {"type": "string", "enum": ["small", "large"]},
        "note": {"type": ["string", "null"]},
        "count": {"type": "integer", "default": 1},
    }});
    let bill = json!({"type": "object", "required": ["lines"], "properties": {
        "lines": {"type": "array", "items": named("Line")},
        "state": {"type": "string", "enum": ["open", "paid"]},
        "next": {"oneOf": [named("Bill"), {"type": "null"}]},
    }});
    let line = json!({"allOf": [{"type": "object", "properties": {"price": {"type": "integer", "format": "int32"}}}]});
    json!({
        "paths": {"/orders": {"post": operation}},
        "components": {"schemas": {"Order": order, "Bill": bill, "Line": line}},
    })
}

/// Sets one member of the example, or removes it if `value` is null. `path` begins at `post` or at a schema's name.
fn breaks_of_example(path: &str, value: Value) -> Vec<String> {
    let root = if path.starts_with("post") { "/paths/~1orders" } else { "/components/schemas" };
    let pointer = format!("{root}/{path}");
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    let mut changed = example();
    let object = changed.pointer_mut(parent).unwrap().as_object_mut().unwrap();
    if value.is_null() {
        object.remove(name).unwrap();
    } else {
        object.insert(name.to_owned(), value);
    }
    breaks(&example(), &changed)
}

#[test]
fn each_break_of_a_route_is_found() {
    for (path, value, found) in [
        ("post", json!(null), "it is gone"),
        ("post/operationId", json!("buy"), "operationId is no longer \"order\""),
        ("post/parameters/0/name", json!("most"), "the parameter limit is gone"),
        ("post/parameters/0/in", json!("header"), "the parameter limit is gone"),
        ("post/parameters/0/required", json!(true), "the parameter limit is required now"),
        ("post/parameters/0/schema/maximum", json!(9), "limit in requests: the maximum is 9 now"),
        ("post/parameters/0/schema/minimum", json!(1), "limit in requests: the minimum is 1 now"),
        ("post/requestBody/required", json!(true), "a body is required now"),
        ("post/requestBody/content", json!({"text/csv": {}}), "the body is no longer application/json"),
        ("post/responses/404", json!(null), "the status 404 is gone"),
        ("post/responses/200/headers", json!(null), "200 has lost the header ETag"),
        ("post/responses/200/content", json!({"text/csv": {}}), "200 is no longer application/json"),
    ] {
        assert_eq!(breaks_of_example(path, value), [format!("POST /orders: {found}")]);
    }
}

#[test]
fn each_break_of_a_request_is_found() {
    for (path, value, found) in [
        ("Order/properties/note", json!(null), "Order.note in requests: it is gone"),
        ("Order/properties/note/type", json!("string"), "Order.note in requests: null is refused now"),
        ("Order/properties/note/enum", json!(["a"]), "Order.note in requests: only some words are taken now"),
        (
            "Order/properties/size/enum",
            json!(["small"]),
            "Order.size in requests: the word \"large\" is gone",
        ),
        ("Order/properties/count/default", json!(2), "Order.count in requests: the default is no longer 1"),
        ("Order/required", json!(["size", "note"]), "Order in requests: note is required now"),
        ("Order/additionalProperties", json!(false), "Order in requests: unknown fields are refused now"),
    ] {
        assert_eq!(breaks_of_example(path, value), [found]);
    }
}

#[test]
fn each_break_of_a_response_is_found() {
    let state = "Bill/properties/state";
    let price = "Line/allOf/0/properties/price";
    for (path, value, found) in [
        (price.to_owned(), json!(null), "Line.price in responses: it is gone"),
        (
            format!("{price}/type"),
            json!("number"),
            r#"Line.price in responses: the type {"integer"} is now {"number"}"#,
        ),
        (
            format!("{price}/format"),
            json!("int64"),
            r#"Line.price in responses: the format is no longer "int32""#,
        ),
        (format!("{state}/type"), json!(["string", "null"]), "Bill.state in responses: it may be null now"),
        (format!("{state}/enum"), json!(["open"]), r#"Bill.state in responses: the word "paid" is gone"#),
        (
            format!("{state}/enum"),
            json!(["open", "paid", "late"]),
            r#"Bill.state in responses: the word "late" is new"#,
        ),
        (format!("{state}/enum"), json!(null), "Bill.state in responses: it may be any word now"),
        ("Bill/required".to_owned(), json!([]), "Bill in responses: lines may be absent now"),
    ] {
        assert_eq!(breaks_of_example(&path, value), [found]);
    }
    let renamed = serde_json::from_str(&example().to_string().replace("Line", "Row")).unwrap();
    let found = ["the schema Line is gone", "Bill.lines[] in responses: it is no longer a Line"];
    assert_eq!(breaks(&example(), &renamed), found);
}

#[test]
fn additions_and_wording_break_nothing() {
    for (path, value) in [
        ("post/description", json!("Orders things")),
        ("post/responses/409", json!({})),
        ("post/parameters/0/schema/maximum", json!(11)),
        ("Order/properties/colour", json!({"type": "string"})),
        ("Order/properties/size/enum", json!(["small", "large", "huge"])),
        ("Order/properties/count/type", json!(["integer", "null"])),
        ("Order/required", json!([])),
        ("Bill/properties/total", json!({"type": "integer"})),
        ("Bill/properties/next", json!({"$ref": "#/components/schemas/Bill"})),
        ("Bill/required", json!(["lines", "state"])),
        ("Discount", json!({"type": "string"})),
    ] {
        assert_eq!(breaks_of_example(path, value), [""; 0], "{path}");
    }
}

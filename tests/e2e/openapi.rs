//! The OpenAPI document and Swagger UI.

use serde_json::Value;

use crate::harness::{Reply, Server, read_json, report, repository};

/// Each operation's method, its path with the documented examples filled in, and its definition.
pub(crate) fn operations(document: &Value) -> Vec<(String, String, &Value)> {
    let mut operations = Vec::new();
    for (template, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let mut path = template.clone();
            for parameter in
                operation["parameters"].as_array().into_iter().flatten().filter(|p| p["in"] == "path")
            {
                let example = example(document, &parameter["schema"]).unwrap().to_string();
                path = path.replace(
                    &format!("{{{}}}", parameter["name"].as_str().unwrap()),
                    example.trim_matches('"'),
                );
            }
            operations.push((method.to_uppercase(), path, operation));
        }
    }
    operations
}

fn example<'a>(document: &'a Value, schema: &'a Value) -> Option<&'a Value> {
    let referenced = || example(document, document.pointer(&schema.get("$ref")?.as_str()?[1..])?);
    let branch = || schema.get("oneOf")?.as_array()?.iter().find_map(|branch| example(document, branch));
    schema.get("example").or_else(|| schema.get("examples")?.get(0)).or_else(referenced).or_else(branch)
}

fn is_described(value: &Value) -> bool {
    value["description"].as_str().is_some_and(|text| !text.is_empty())
}

/// Visits every value in the document, with its path.
fn walk(value: &Value, path: &str, visit: &mut impl FnMut(&str, &Value)) {
    visit(path, value);
    for (name, child) in value.as_object().into_iter().flatten() {
        walk(child, &format!("{path}/{name}"), visit);
    }
    value.as_array().into_iter().flatten().for_each(|child| walk(child, path, visit));
}

#[test]
fn every_route_and_field_has_a_description_and_an_example() {
    let document = read_json("openapi/openapi.json");
    assert_eq!(document["openapi"], "3.1.0");
    let mut lacking = Vec::new();
    for (method, path, operation) in operations(&document) {
        assert!(is_described(operation) && operation["summary"].is_string(), "{method} {path}");
        for parameter in operation["parameters"].as_array().into_iter().flatten() {
            assert!(
                is_described(parameter) && example(&document, &parameter["schema"]).is_some(),
                "{parameter}"
            );
            // Swagger UI sends exactly the parameters that have an example of their own.
            assert_eq!(parameter["example"].is_null(), parameter["required"] != true, "{parameter}");
        }
        for body in operation["responses"].as_object().unwrap().values().chain(operation.get("requestBody")) {
            assert!(is_described(body), "{method} {path}: {body}");
            assert!(
                body["content"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .all(|(_, media)| !media["example"].is_null())
            );
        }
    }
    walk(&document, "", &mut |path, value| {
        if let Some(reference) = value.get("$ref").and_then(Value::as_str) {
            assert!(document.pointer(&reference[1..]).is_some(), "{path}: {reference}");
        }
        for (name, field) in value.get("properties").and_then(Value::as_object).into_iter().flatten() {
            // A shared type's example, such as that of all free text, would not be this field's.
            if !is_described(field) || field.get("examples").or(field.get("example")).is_none() {
                lacking.push(format!("{path}/{name}"));
            }
        }
    });
    assert_eq!(lacking, Vec::<String>::new());
}

#[test]
fn the_served_document_is_the_committed_one_and_its_examples_work() {
    let server = Server::with_tokens(&[]);
    server.put("with-a-gpu", &report("9.0", "580.178.04"));
    let committed = std::fs::read_to_string(repository().join("openapi/openapi.json")).unwrap();
    let stale = "run: cargo run -p gpufleet-server -- --print-openapi > openapi/openapi.json";
    assert!(server.get("/openapi.json").text == committed, "{stale}");

    let document = read_json("openapi/openapi.json");
    let body_of =
        |operation: &Value| operation["requestBody"]["content"]["application/json"]["example"].clone();
    server.import(&body_of(&document["paths"]["/nodes/import"]["post"]));
    for (method, path, operation) in operations(&document) {
        server.put("hopper-01", &body_of(&document["paths"]["/nodes/{id}"]["put"]));
        server
            .send("PUT", "/artifacts/example", &body_of(&document["paths"]["/artifacts/{name}"]["put"]))
            .json();
        let reply = server.send(&method, &path, &body_of(operation));
        let is_documented = operation["responses"].get(reply.status.to_string()).is_some();
        assert!(reply.status < 300 && is_documented, "{method} {path}: {}", reply.text);
        server.send(&method, &format!("{path}?typo=1"), &body_of(operation)).is_problem(
            400,
            "invalid_query",
            "typo",
        );
    }
}

#[test]
fn swagger_ui_needs_no_other_host() {
    let server = Server::start();
    let page = Reply::to(server.request("GET", "/docs")).text;
    let links = ["src=\"", "href=\""].into_iter().flat_map(|attribute| page.split(attribute).skip(1));
    let links: Vec<_> = links.map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(links.iter().any(|link| link.ends_with("swagger-ui-bundle.js")), "{page}");
    for link in links {
        assert!(!link.contains("//"), "{link}");
        assert_eq!(server.get(&format!("/docs/{link}")).status, 200, "{link}");
    }
    let settings = server.get("/docs/script.js").text;
    assert!(settings.contains(r#"validatorUrl: "none""#), "{settings}");
}

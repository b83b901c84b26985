use gpufleet_compat::{NodeFilter, Selector};
use serde_json::json;

use crate::{fleet, node, now, read, strings, with};

#[test]
fn selectors_choose_the_right_nodes() {
    let mut amd = with(node("d", "gfx942:sramecc+", ""), "host", json!({"arch": "arm64"}));
    amd["devices"][0]["name"] = json!("Instinct \"MI300X\", OAM");
    let fleet = fleet(&[
        with(node("a", "7.0", "535.183.01"), "labels", json!({"pool": "train", "zone": "a", "rack": "9"})),
        with(
            node("b", "9.0", "580.178.04"),
            "labels",
            json!({"pool": "train", "zone": "b", "spot": "", "rack": "10"}),
        ),
        with(node("c", "7.0 10.0", "580.65.06"), "labels", json!({"pool": "r & d"})),
        amd,
    ]);
    for (text, expected) in [
        ("", "a b c d"),
        ("pool=train,zone in (a,b),!spot", "a"),
        (" pool == train , zone IN ( b , c ) ", "b"),
        ("pool!=train", "c d"),
        ("zone notin (a)", "b c d"),
        ("spot", "b"),
        ("spot=", "b"),
        ("pool='r & d'", "c"),
        ("rack>9", "b"),
        ("id in (a,d)", "a d"),
        ("gpu.capability=sm_70", "a c"),
        ("gpu.capability!=7.0", "b d"),
        ("gpu.capability>=9", "b c"),
        ("gpu.capability>9", "c"),
        ("driver.cuda>12", "a b c"),
        ("driver.version>535", "b c"),
        ("gpu.capability<sm_90", "a c"),
        ("gpu.capability=gfx942", "d"),
        (r#"gpu.name="instinct \"MI300X\", OAM""#, "d"),
        ("gpu.vendor=AMD", "d"),
        ("driver.version=535.183.1", "a"),
        ("driver.version=580", "b c"),
        ("driver.version<580.100", "a c"),
        ("driver.cuda<13", "a"),
        ("!driver.cuda", "d"),
        ("host.arch=amd64", "a b c"),
    ] {
        let filter: NodeFilter = read(&json!({"selector": text}));
        assert_eq!(strings(fleet.select(&filter, now())).join(" "), expected, "{text}");
        let selector = filter.selector.unwrap();
        assert_eq!(selector.to_string().parse(), Ok(selector), "{text} does not survive printing");
    }
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    for (text, cause) in [
        ("pool=a b", "expected a comma"),
        ("pool=a,", "expected a key at the end"),
        ("zone in a", "expected values in parentheses"),
        ("zone in ()", "expected values in parentheses"),
        ("zone in (a", "closing parenthesis"),
        ("zone within (a)", "expected =, !="),
        ("pool='a", "closing quote"),
        ("rack>x", "a number"),
        ("gpu.capabilty!=7.0", "gpu.capability"),
        ("gpu.capability=hopper", "a compute capability"),
        ("pool=a\0", "NUL"),
        (&"a,".repeat(5000), "limit"),
    ] {
        let message = text.parse::<Selector>().unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

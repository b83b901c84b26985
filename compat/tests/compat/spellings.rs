//! What people type, and what is refused.

use std::fmt::Display;
use std::str::FromStr;

use gpufleet_compat::*;

fn check<T: FromStr<Err = ParseError> + Display>(canonical: &str, same: &[&str], refused: &[&str]) {
    for text in same.iter().chain([&canonical]) {
        assert_eq!(text.parse::<T>().map(|value| value.to_string()).as_deref(), Ok(canonical), "{text:?}");
    }
    for text in refused.iter().chain(&["", " ", "\0", "é", "-1", "99999999999999999999"]) {
        assert!(text.parse::<T>().is_err(), "{text:?} was accepted");
    }
}

#[test]
fn versions() {
    let refused =
        ["12", "12.7", "12.10", "0.5", "12.8.1.1", "12.x", "cu12", "cu1280", "+12.8", "12,8", "12.8."];
    check::<Toolkit>("12.8", &["12.8.1", "v12.8", "cu128", "CU128", " V12.8.93 "], &refused);
    check::<Toolkit>("9.2", &["cu92"], &[]);
    check::<Toolkit>("14.0", &[], &["100.0"]);
    check::<CudaLevel>("12.7", &[], &["13", "12.80"]);
    check::<Llvm>("20", &["20.1.8", "v20"], &["3", "3.1", "2.9"]);
    check::<Llvm>("3.9", &["3.9.1"], &[]);
    check::<PtxIsa>("8.7", &["ptx87"], &["87"]);
    check::<DriverVersion>("535.183.01", &[], &["0.1", "535..1", "r535"]);
    check::<Period>(
        "1h 30m",
        &["90m", "1H 30MIN"],
        &["90", "0s", "1M", "1000y", "18446744073709551615s 1000000000ns"],
    );
    check::<HostArch>("x86_64", &["AMD64", "x86-64"], &["x86 64"]);
    assert_eq!("580.126.09".parse::<DriverVersion>(), "580.126.9".parse());
    assert!("9.10".parse::<LibraryVersion>().unwrap() > "9.9.1".parse().unwrap());
}

#[test]
fn targets() {
    check::<Target>(
        "sm_90a",
        &["9.0a", "90a", "SM_90A", " compute_90a "],
        &["sm_89a", "sm_90f", "sm_90b", "9", "12"],
    );
    check::<Target>("sm_100f", &["10.0f", "100F"], &["10.10", "sm_100af"]);
    check::<GpuCapability>("9.0", &["sm_90", "90"], &["9.0a", "0.0", "gfx9-generic", "gfx", "gfx942:xnack"]);
    check::<GpuCapability>("gfx942:sramecc+:xnack-", &["amdgcn-amd-amdhsa--GFX942:xnack-:sramecc+"], &[]);
    check::<AnyTarget>("gfx90a", &[], &["gfx90a:xnack+:xnack-"]);
}

#[test]
fn a_refusal_names_the_accepted_forms() {
    let message = |text: &str| text.parse::<Toolkit>().unwrap_err().to_string();
    assert_eq!(message("twelve"), r#""twelve" is not a CUDA toolkit such as 12.8, 12.8.1, v12.8 or cu128"#);
    assert_eq!(message("12.7"), r#""12.7" is not a released CUDA toolkit; the nearest are 12.6 and 12.8"#);
    assert_eq!(
        "best".parse::<Coverage>().unwrap_err().to_string(),
        r#""best" is not one of native, minimal"#
    );
}

#[test]
fn an_amd_feature_that_is_stated_must_match() {
    let loads =
        |built: &str, device: &str| built.parse::<AmdTarget>().unwrap().loads_on(&device.parse().unwrap());
    assert!(loads("gfx90a", "gfx90a:xnack-") && loads("gfx10-3-generic", "gfx1031"));
    assert!(
        !loads("gfx90a:xnack+", "gfx90a:xnack-")
            && !loads("gfx1030", "gfx1031")
            && !loads("gfx9-generic", "gfx90a")
    );
}

//! A report, for a person.

use std::fmt::Display;

use gpufleet_compat::Report;

fn known(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}

pub(crate) fn render(report: &Report) -> String {
    let mut rows = Vec::new();
    if let Some(host) = &report.host {
        let (name, os) = (known(host.hostname.as_ref()), known(host.os.as_ref()));
        rows.push(("host".to_owned(), format!("{name}, {}, {os}", report.host_arch())));
    }
    if let Some(driver) = &report.driver {
        let level = known(report.cuda_driver().map(|driver| driver.level()));
        rows.push((
            "driver".to_owned(),
            format!("{}, provides CUDA {level}", known(driver.version.as_ref())),
        ));
    }
    for (index, device) in report.devices.iter().enumerate() {
        let name = known(device.name.as_ref().or(device.pci_id.as_ref()));
        let memory = device.memory_mib.map(|mib| format!(", {mib} MiB")).unwrap_or_default();
        rows.push((
            format!("gpu {index}"),
            format!("{name}, capability {}{memory}", known(device.capability.as_ref())),
        ));
    }
    for library in report.libraries.iter().flatten() {
        let code = library.version_code.map(|code| format!("API {code}"));
        let version = known(library.version.as_ref().map(ToString::to_string).or(code));
        rows.push((library.name.to_string(), format!("{version:10} {}", known(library.path.as_ref()))));
    }
    rows.extend(
        report.problems.iter().map(|p| ("problem".to_owned(), format!("{} ({})", p.message, p.code))),
    );
    rows.into_iter().map(|(name, value)| format!("{name:10} {value}\n")).collect()
}

//! How a new report combines with what was known: a report that could not see everything removes nothing.

use itertools::Itertools;

use super::{Device, Driver, Problem, Report};

impl Report {
    /// Whether the node's known libraries outlast this report. An agent that reports none, as in a container, would
    /// never bring them up to date, so they become unknown.
    pub fn keeps_libraries(&self) -> bool {
        self.libraries.is_none() && self.host.as_ref().is_none_or(|host| host.agent_version.is_none())
    }

    /// What is known about the node once this report follows `previous`.
    #[must_use]
    pub fn after(mut self, previous: Self) -> Self {
        if self.keeps_libraries() {
            self.libraries = previous.libraries;
            if self.compilers.is_empty() {
                self.compilers = previous.compilers;
            }
        }
        let has_unknown_gpu = self.devices.iter().any(|gpu| gpu.capability.is_none());
        if !has_unknown_gpu && !self.problems.iter().any(Problem::may_hide_gpus) {
            return self;
        }
        if let Some(known) = previous.host {
            let host = self.host.get_or_insert_with(|| known.clone());
            host.arch = host.arch.take().or(known.arch);
        }
        if let Some(known) = previous.driver {
            let driver = self.driver.get_or_insert_with(|| known.clone());
            keep_driver(driver, known);
        }
        self.devices = keep_devices(self.devices, previous.devices);
        self
    }
}

fn keep_driver(driver: &mut Driver, known: Driver) {
    // The old level belongs to the old version; a new version brings its own.
    if driver.version.is_none() || driver.version == known.version {
        if driver.cuda.is_none() || driver.cuda == known.cuda {
            driver.version = known.version;
        }
        driver.cuda = driver.cuda.or(known.cuda);
    }
}

/// Whether two entries are one GPU; `None` when they share no kind of identifier.
fn same_gpu(a: &Device, b: &Device) -> Option<bool> {
    let compare = |a: &Option<_>, b: &Option<_>| a.as_ref().zip(b.as_ref()).map(|(a, b)| a == b);
    let another_model = compare(&a.pci_id, &b.pci_id) == Some(false);
    match (compare(&a.uuid, &b.uuid), compare(&a.pci_address, &b.pci_address)) {
        (None, None) => None,
        (uuid, address) => Some(uuid == Some(true) || (address == Some(true) && !another_model)),
    }
}

/// The GPUs of one entry that no entry on the other side accounts for yet.
struct Unmatched {
    device: Device,
    /// How many the entry stands for in the result.
    kept: u32,
    open: u32,
}

fn keep_devices(seen: Vec<Device>, known: Vec<Device>) -> Vec<Device> {
    let unmatched = |device: Device| Unmatched { kept: device.gpus(), open: device.gpus(), device };
    let mut seen: Vec<_> = seen.into_iter().map(unmatched).collect();
    let mut known: Vec<_> = known.into_iter().map(unmatched).collect();

    // Surest matches first. Entries without identifiers, as people type them, can only be matched by count.
    let passes: [fn(&Device, &Device) -> bool; 3] = [
        |new, old| {
            same_gpu(new, old) == Some(true)
                && (new.capability == old.capability || new.capability.is_none() || old.capability.is_none())
        },
        |new, old| same_gpu(new, old).is_none() && new.capability == old.capability,
        |new, old| {
            let vendor = old.capability.as_ref().map(|capability| capability.vendor());
            same_gpu(new, old).is_none() && new.capability.is_none() && new.vendor.or(vendor) == vendor
        },
    ];
    for matches in passes {
        for new in &mut seen {
            for old in known.iter_mut().filter(|old| matches(&new.device, &old.device)) {
                let shared = new.open.min(old.open);
                new.open -= shared;
                old.open -= shared;
                if new.device.capability.is_none() && old.device.capability.is_some() {
                    new.kept -= shared;
                } else {
                    old.kept -= shared;
                }
            }
        }
    }

    for old in &mut known {
        old.device.remembered = true;
    }
    let entries = seen.into_iter().chain(known).filter(|entry| entry.kept > 0);
    let mut devices: Vec<_> = entries
        .map(|Unmatched { device, kept, .. }| Device { count: device.count.and(Some(kept)), ..device })
        .collect();
    if devices.len() > Report::MAX_DEVICES {
        // A node whose identifiers keep changing must not grow without end.
        devices = devices.into_iter().unique_by(|device| device.capability.clone()).collect();
    }
    devices
}

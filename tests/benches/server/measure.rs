//! Reads figures, and holds them to their targets.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};

pub(crate) const CLIENTS: usize = 32;

pub(crate) fn output(command: &mut Command) -> anyhow::Result<String> {
    let done = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8(done.stdout)?)
}

pub(crate) fn number_after(text: &str, label: &str) -> anyhow::Result<f64> {
    let (_, rest) = text.split_once(label).with_context(|| format!("no {label} in {text}"))?;
    Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
}

pub(crate) fn requests_per_second(address: SocketAddr, route: &str, token: &str) -> anyhow::Result<f64> {
    let (bearer, url) = (format!("Authorization: Bearer {token}"), format!("http://{address}{route}"));
    let text =
        output(Command::new("wrk").args(["-t1", &format!("-c{CLIENTS}"), "-d4s", "-H", &bearer, &url]))?;
    ensure!(!text.contains("Non-2xx") && !text.contains("Socket errors"), "{text}");
    number_after(&text, "Requests/sec:")
}

pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub(crate) fn ms_since(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1000.0
}

pub(crate) fn judge(what: &str, value: f64, target: impl std::ops::RangeBounds<f64> + std::fmt::Debug) {
    println!(
        "  {what}: {value:.2} (target {target:?}) {}",
        if target.contains(&value) { "met" } else { "MISSED" }
    );
}

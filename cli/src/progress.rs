//! The progress of a long scan. It draws only on a terminal.

use std::time::Duration;

use gpufleet_scan::{ImageProgress, LayerProgress};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::messages;

const TICK: Duration = Duration::from_millis(100);

pub(crate) fn of_files() -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{spinner} read {decimal_bytes}: {wide_msg}")?;
    let progress = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(TICK);
    Ok(progress)
}

/// A bar for each layer that is being read.
pub(crate) struct LayerBars {
    bars: MultiProgress,
    style: ProgressStyle,
}

impl LayerBars {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let template = "{prefix} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
        Ok(Self { bars: MultiProgress::new(), style: ProgressStyle::with_template(template)? })
    }
}

impl ImageProgress for LayerBars {
    fn start_layer(&self, title: &str, size: u64) -> Box<dyn LayerProgress> {
        let bar = ProgressBar::hidden().with_style(self.style.clone()).with_prefix(title.to_owned());
        bar.set_length(size);
        let bar = self.bars.add(bar.with_finish(ProgressFinish::AndClear));
        bar.tick();
        Box::new(LayerBar(bar))
    }

    fn remark(&self, message: &str) {
        self.bars.suspend(|| messages::warning(message));
    }
}

struct LayerBar(ProgressBar);

impl LayerProgress for LayerBar {
    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}

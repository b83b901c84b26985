//! Holds each list of images once. They are most of a description's size, and but for their sizes all the fatbins of
//! all builds have a few hundred different ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::check::{BuiltImage, CheckRequest};

/// The lists of images of many artifacts, with every size 0.
#[derive(Default)]
pub struct CodePool(BTreeSet<Arc<[BuiltImage]>>);

/// The images that were taken out of one request.
pub(super) struct PooledCode {
    /// For each fatbin, in the request's order.
    lists: Vec<Arc<[BuiltImage]>>,
    /// For each image.
    sizes: Vec<u64>,
}

fn lists_of(request: &mut CheckRequest) -> impl Iterator<Item = &mut Vec<BuiltImage>> {
    request.binaries.iter_mut().flat_map(|binary| &mut binary.fatbins).map(|fatbin| &mut fatbin.images)
}

impl CodePool {
    /// Leaves every fatbin of `request` without images.
    pub(super) fn take_from(&mut self, request: &mut CheckRequest) -> PooledCode {
        let mut code = PooledCode { lists: Vec::new(), sizes: Vec::new() };
        for mut images in lists_of(request).map(std::mem::take) {
            code.sizes.extend(images.iter_mut().map(|image| std::mem::take(&mut image.bytes)));
            code.lists.push(self.share(&images));
        }
        code.lists.shrink_to_fit();
        code.sizes.shrink_to_fit();
        code
    }

    fn share(&mut self, images: &[BuiltImage]) -> Arc<[BuiltImage]> {
        if let Some(known) = self.0.get(images) {
            return Arc::clone(known);
        }
        let shared = Arc::from(images);
        self.0.insert(Arc::clone(&shared));
        shared
    }

    /// Drops what no artifact has any more.
    pub fn forget_unused(&mut self) {
        self.0.retain(|images| Arc::strong_count(images) > 1);
    }
}

impl PooledCode {
    /// `request` is a copy of the one that they were taken from.
    pub(super) fn put_into(&self, request: &mut CheckRequest) {
        let mut sizes = self.sizes.iter();
        for (images, list) in lists_of(request).zip(&self.lists) {
            *images = list
                .iter()
                .zip(&mut sizes)
                .map(|(image, bytes)| BuiltImage { bytes: *bytes, ..image.clone() })
                .collect();
        }
    }
}

//! An artifact's description and options, kept in memory so that a new kind of node is judged at once.

use super::answer::ArtifactOptions;
use super::code_pool::{CodePool, PooledCode};
use crate::check::{CheckError, CheckQuery, CheckRequest, ContainerImage, KindChecker};
use crate::fleet::NodeScope;

/// A request for a check, with its query.
pub struct StoredCheck {
    /// Its fatbins have no images.
    outline: CheckRequest,
    code: PooledCode,
    query: CheckQuery,
    pub(super) uses_stacks: bool,
}

impl StoredCheck {
    /// Refuses what a check would refuse, and a request for an imagined fleet.
    pub fn new(
        request: &CheckRequest,
        options: &ArtifactOptions,
        pool: &mut CodePool,
    ) -> Result<Self, CheckError> {
        if request.what_if.is_some() {
            return Err(CheckError(
                "what_if: an artifact is checked on the real fleet; ask /fleet/impact".into(),
            ));
        }
        let query = CheckQuery::from(options);
        let uses_stacks = KindChecker::new(request, &query)?.uses_stacks();
        let mut outline = request.clone();
        let code = pool.take_from(&mut outline);
        Ok(Self { outline, code, query, uses_stacks })
    }

    /// The request as it was given.
    pub fn request(&self) -> CheckRequest {
        let mut request = self.outline.clone();
        self.code.put_into(&mut request);
        request
    }

    /// Its container images.
    pub fn images(&self) -> &[ContainerImage] {
        &self.outline.images
    }

    /// The query that its options make.
    pub fn query(&self) -> &CheckQuery {
        &self.query
    }

    pub(super) fn scope(&self) -> NodeScope<'_> {
        self.query.node_scope()
    }

    pub(super) fn with_checker<T: Default>(&self, work: impl FnOnce(KindChecker<'_>) -> T) -> T {
        // `new` has made a checker of the same request.
        KindChecker::new(&self.request(), &self.query).map(work).unwrap_or_default()
    }
}

//! The dashboard's cookie. It holds the token sealed, so that it opens the dashboard and no route of the API, and so
//! that revoking the token ends it on every replica with nothing stored. The seal covers the time of its end too.

use std::sync::Arc;

use axum::http::{HeaderMap, header};
use cookie::time::{Duration, OffsetDateTime};
use cookie::{Cookie, CookieBuilder, CookieJar, Key, SameSite};
use sha2::{Digest, Sha256, Sha512};

use crate::secret;
use crate::snapshot::Snapshot;

const PREFIX: &str = "gpufleet_session";
const KEPT_FOR: Duration = Duration::days(30);

pub(crate) struct Sessions {
    key: Key,
    admin_hash: secret::Hash,
    snapshot: Arc<Snapshot>,
}

impl Sessions {
    /// Replicas share the admin token, and so the key. A server without one makes a key that ends with it.
    pub(crate) fn new(
        admin_hash: Option<secret::Hash>,
        snapshot: Arc<Snapshot>,
    ) -> Result<Self, getrandom::Error> {
        let mut seed = admin_hash.unwrap_or_default();
        if admin_hash.is_none() {
            getrandom::fill(&mut seed)?;
        }
        let key = Sha512::new().chain_update(PREFIX).chain_update(seed).finalize();
        Ok(Self { key: Key::from(&key), admin_hash: admin_hash.unwrap_or_default(), snapshot })
    }

    /// A browser keeps one cookie of a name for all ports of a host, and a server does not know its path behind a
    /// proxy. So each fleet has a name of its own, which its replicas share. The fleet must be loaded.
    fn name(&self) -> String {
        let salt = self.snapshot.salt();
        let fleet = Sha256::new().chain_update(PREFIX).chain_update(salt.0).chain_update(self.admin_hash);
        format!("{PREFIX}_{}", hex::encode(&fleet.finalize()[..6]))
    }

    fn cookie(&self, value: String) -> CookieBuilder<'static> {
        // Lax, so that a link from a chat or a build log opens signed in. No page changes anything.
        Cookie::build((self.name(), value)).path("/").http_only(true).same_site(SameSite::Lax)
    }

    /// The `Set-Cookie` that signs in.
    pub(crate) fn begin(&self, token: &str, is_https: bool) -> String {
        let ends_at = (OffsetDateTime::now_utc() + KEPT_FOR).unix_timestamp();
        let cookie = self.cookie(format!("{ends_at} {token}")).secure(is_https).max_age(KEPT_FOR);
        let mut jar = CookieJar::new();
        jar.private_mut(&self.key).add(cookie);
        jar.delta().map(Cookie::to_string).collect()
    }

    /// The `Set-Cookie` that signs out.
    pub(crate) fn end(&self) -> String {
        self.cookie(String::new()).removal().to_string()
    }

    pub(super) fn token(&self, headers: &HeaderMap) -> Option<String> {
        // Other programs of the same host set cookies too, in any encoding.
        let lists =
            headers.get_all(header::COOKIE).iter().map(|list| String::from_utf8_lossy(list.as_bytes()));
        let cookies = lists.flat_map(Cookie::split_parse).flatten();
        let name = self.name();
        cookies.filter(|cookie| cookie.name() == name).find_map(|sealed| self.unseal(sealed.into_owned()))
    }

    /// `None` too once it has ended.
    fn unseal(&self, sealed: Cookie<'static>) -> Option<String> {
        let opened = CookieJar::new().private(&self.key).decrypt(sealed)?;
        let (ends_at, token) = opened.value().split_once(' ')?;
        let ends_at: i64 = ends_at.parse().ok()?;
        (OffsetDateTime::now_utc().unix_timestamp() < ends_at).then(|| token.to_owned())
    }
}

//! The dashboard's cookie. It holds the token sealed, so that it opens the dashboard and no route of the API, and so
//! that revoking the token ends it on every replica with nothing stored.

use axum::http::{HeaderMap, header};
use cookie::time::Duration;
use cookie::{Cookie, CookieBuilder, CookieJar, Key, SameSite};
use sha2::{Digest, Sha512};

use crate::secret;

const NAME: &str = "gpufleet_session";
const KEPT_FOR: Duration = Duration::days(30);

pub(crate) struct Sessions(Key);

fn cookie(value: &str) -> CookieBuilder<'static> {
    // Lax, so that a link from a chat or a build log opens signed in. No page changes anything.
    Cookie::build((NAME, value.to_owned())).path("/").http_only(true).same_site(SameSite::Lax)
}

impl Sessions {
    /// Replicas share the admin token, and so the key. A server without one makes a key that ends with it.
    pub(crate) fn new(admin_hash: Option<secret::Hash>) -> Result<Self, getrandom::Error> {
        let mut seed = admin_hash.unwrap_or_default();
        if admin_hash.is_none() {
            getrandom::fill(&mut seed)?;
        }
        let key = Sha512::new().chain_update(NAME).chain_update(seed).finalize();
        Ok(Self(Key::from(&key)))
    }

    /// The `Set-Cookie` that signs in.
    pub(crate) fn begin(&self, token: &str, is_https: bool) -> String {
        let mut jar = CookieJar::new();
        let cookie = cookie(token).secure(is_https).max_age(KEPT_FOR);
        jar.private_mut(&self.0).add(cookie);
        jar.delta().map(Cookie::to_string).collect()
    }

    /// The `Set-Cookie` that signs out.
    pub(crate) fn end() -> String {
        cookie("").removal().to_string()
    }

    pub(super) fn token(&self, headers: &HeaderMap) -> Option<String> {
        // Other programs of the same host set cookies too, in any encoding.
        let lists =
            headers.get_all(header::COOKIE).iter().map(|list| String::from_utf8_lossy(list.as_bytes()));
        let cookies = lists.flat_map(Cookie::split_parse).flatten();
        cookies.filter(|cookie| cookie.name() == NAME).find_map(|sealed| self.unseal(sealed.into_owned()))
    }

    fn unseal(&self, sealed: Cookie<'static>) -> Option<String> {
        let opened = CookieJar::new().private(&self.0).decrypt(sealed)?;
        Some(opened.value().to_owned())
    }
}

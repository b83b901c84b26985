//! A server's address.

use std::fmt::{self, Display};
use std::str::FromStr;

use url::{Host, Url};

/// A server's address: an `http` or `https` URL, with a path if a proxy adds one. A bare `host:port` is `http`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ServerUrl(Url);

impl ServerUrl {
    pub(super) fn is_plain_http(&self) -> bool {
        self.0.scheme() == "http"
    }

    pub(super) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        }
    }

    /// The URL of a route, under any path that a proxy adds.
    pub(super) fn route(&self, path: &[&str]) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }
}

impl FromStr for ServerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        match url {
            Ok(url) if matches!(url.scheme(), "http" | "https") && url.query().is_none() => Ok(Self(url)),
            _ => Err("expected a server's URL such as http://127.0.0.1:8750".into()),
        }
    }
}

impl Display for ServerUrl {
    /// Without any password that the URL holds.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.0.origin().ascii_serialization();
        let path = self.0.path().trim_end_matches('/');
        write!(f, "{origin}{path}")
    }
}

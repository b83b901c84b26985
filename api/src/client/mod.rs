//! A blocking client with a timeout and bounded retries. Every call is safe to repeat.

mod calls;
mod error;
mod server_url;
mod settings;
mod transport;

pub use self::error::ClientError;
pub use self::server_url::ServerUrl;
pub use self::settings::ClientSettings;
pub use self::transport::Client;

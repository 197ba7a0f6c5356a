//! Processors that take, answer and make HTTP requests.

mod client;
mod headers;
mod invoke;
mod listen;
mod lookup;
mod poll;
mod respond;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use invoke::InvokeHttp;
pub(crate) use listen::ListenHttp;
pub(crate) use lookup::LookupApi;
pub(crate) use poll::PollHttp;
pub(crate) use respond::RespondHttp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    #[default]
    Get,
    Head,
    Post,
    Put,
    Patch,
    Delete,
    Options,
}

impl From<Method> for hyper::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Get => Self::GET,
            Method::Head => Self::HEAD,
            Method::Post => Self::POST,
            Method::Put => Self::PUT,
            Method::Patch => Self::PATCH,
            Method::Delete => Self::DELETE,
            Method::Options => Self::OPTIONS,
        }
    }
}

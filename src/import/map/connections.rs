//! What network clients and listeners have in common.

use crate::import::Converted;
use crate::import::document::Block;
use crate::import::mapping::Mapping;
use crate::import::names;
use crate::import::properties::Properties;
use crate::import::yaml::{Yaml, map};

pub(super) const SSL: &str = "SSL Context Service";
pub(super) const ONE_EACH: &str =
    "each message becomes one FlowFile; NiFi may put several messages in one FlowFile";

/// Gives `step` a service of type `kind`.
pub(super) fn add_service(m: &mut Mapping, step: usize, name: &str, kind: &str, properties: Yaml) {
    let definition = map! {"type" => kind, "properties" => properties};
    m.steps[step].service = Some(Block::new(names::short(name, kind), definition));
}

/// The `tls` for the processor's SSL context, if it has one. The map is empty if the defaults do.
/// We cannot read Java's keystores, so each file becomes a parameter.
pub(super) fn tls(p: &Properties, m: &mut Mapping, trusts: bool) -> Converted<Option<Yaml>> {
    let Some(context) = p.service(SSL)? else { return Ok(None) };
    if !context.component.kind().ends_with("SSLContextService") {
        return Err(p.refusal(SSL, "names a type of service that is not supported"));
    }
    // Java's default truststore, `cacerts`, is equivalent to the system's certificates.
    let authorities =
        context.raw("Truststore Filename").filter(|it| trusts && !it.ends_with("cacerts"));
    let identity = context.raw("Keystore Filename");
    let file = |name, what: &str, store: Option<&str>| {
        store.map(|_| context.file(name, &format!("A PEM file with {what}")))
    };
    let tls = map! {
        "ca" => file("ca", "the certificates in NiFi's truststore", authorities),
        "cert" => file("cert", "the certificate in NiFi's keystore", identity),
        "key" => file("key", "the key in NiFi's keystore", identity),
    };
    if !tls.is_empty() {
        m.note("`tls` cannot read Java keystores or truststores; export them as PEM files, and set the parameters to their paths");
    }
    Ok(Some(tls))
}

/// The `proxy` of an HTTP client. Newer releases have it in a service, older ones in the processor.
pub(super) fn proxy(p: &Properties, m: &mut Mapping) -> Converted<Option<String>> {
    const TYPE: &str = "Proxy Type";
    const HOST: &str = "Proxy Host|Proxy Server Host";
    const PORT: &str = "Proxy Port|Proxy Server Port";
    const USER: &str = "Proxy Username|Proxy User Name|invokehttp-proxy-user";
    p.skip(&[TYPE, HOST, PORT, USER, "Proxy Password|invokehttp-proxy-password"]);
    let service = p.service("Proxy Configuration Service")?;
    let (holder, default) = service.as_ref().map_or((p, "HTTP"), |it| (it, "DIRECT"));
    if holder.raw(HOST).is_none() || holder.word(TYPE, default)? == "direct" {
        return Ok(None);
    }
    holder.only(TYPE, "HTTP")?;
    holder.none_of(&[USER])?;
    m.note("the proxy must allow tunnels (`CONNECT`), even for a URL that is not HTTPS");
    let [host, port] = [HOST, PORT].map(|keys| holder.required(keys, Properties::text));
    Ok(Some(format!("http://{}:{}", host?, port?)))
}

/// The address for a listener on `port`.
pub(super) fn address(m: &mut Mapping, port: String) -> String {
    m.note(format!(
        "this step listens only on localhost; to accept other machines as NiFi does, set `address` to `0.0.0.0:{port}`"
    ));
    port
}

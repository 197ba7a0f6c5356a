//! What the processors that reach a server, or are one, have in common.

use crate::import::Carried;
use crate::import::mapping::{Mapping, Service};
use crate::import::names;
use crate::import::properties::Properties;
use crate::import::yaml::{Yaml, map};

pub(super) const ONE_EACH: &str =
    "each message is a FlowFile of its own, where NiFi may put several in one";

/// Gives `step` a service of type `kind`.
pub(super) fn serve(m: &mut Mapping, step: usize, name: &str, kind: &str, properties: Yaml) {
    let definition = map! {"type" => kind, "properties" => properties};
    m.services.push((step, Service { name: names::short(name, kind), definition }));
}

/// The `tls` for the SSL context that `p` names, which is an empty map if that has nothing to add.
/// Java's key stores are not read, so each file is a parameter.
pub(super) fn tls(
    p: &Properties,
    m: &mut Mapping,
    keys: &str,
    trusts: bool,
) -> Carried<Option<Yaml>> {
    let Some(context) = p.service(keys)? else { return Ok(None) };
    if !context.component.kind().ends_with("SSLContextService") {
        return Err(p.refusal(keys, "is of a type that has no counterpart"));
    }
    // Java's own list of authorities is what the system has too.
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
        m.note("its `tls` needs PEM files in place of NiFi's stores; give them as parameters");
    }
    Ok(Some(tls))
}

/// The `proxy` of an HTTP client. NiFi has it in a service, or before that in the processor.
pub(super) fn proxy(p: &Properties, m: &mut Mapping) -> Carried<Option<String>> {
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
    m.note("it asks its proxy for a tunnel, also for a URL that is not HTTPS");
    let [host, port] = [HOST, PORT].map(|keys| holder.needed(keys, Properties::text));
    Ok(Some(format!("http://{}:{}", host?, port?)))
}

/// The address for a listener on `port`.
pub(super) fn address(m: &mut Mapping, port: String) -> String {
    m.note(format!(
        "it listens on this machine only; `0.0.0.0:{port}` opens it to the network, as in NiFi"
    ));
    port
}

//! HTTP, as a client and as a server.

use ::regex::Regex;

use super::connections::{SSL, address, proxy, tls};
use super::text::unsupported_regex;
use crate::import::Converted;
use crate::import::canvas::Component;
use crate::import::mapping::{Mapping, port, success};
use crate::import::properties::{Properties, folded};
use crate::import::syntax::{expression, regex, units};
use crate::import::yaml::{Yaml, map};

const SENDS: &str = "Request Body Enabled|send-message-body";
const ERRORS: [&str; 3] = ["Retry", "No Retry", "Failure"];
const BODY: &str = "${invokehttp.response.body}";
/// How much of a response an attribute gets.
const BODY_BYTES: u64 = 4 << 10;
/// NiFi's default.
const READ_TIMEOUT_MS: u64 = 15_000;

/// All the names that the regular expression in `keys` can match, if they are few. Otherwise, those
/// of `names` that it matches.
pub(super) fn matching_names(
    p: &Properties,
    m: &mut Mapping,
    keys: &str,
    names: Vec<String>,
) -> Converted<Vec<String>> {
    let Some(pattern) = p.fixed(keys)? else { return Ok(Vec::new()) };
    if let Some(all) = regex::names(&pattern).filter(|_| !pattern.contains("(?i")) {
        return Ok(all);
    }
    let whole = regex::whole(&pattern).and_then(|it| Regex::new(&it).ok());
    let whole = whole.ok_or_else(|| unsupported_regex(p, keys))?;
    m.note(p.refusal(
        keys,
        "became a list of the matching names that this flow uses; add any others that you need",
    ));
    Ok(names.into_iter().filter(|name| whole.is_match(name)).collect())
}

/// A header for each of `names`, from the attribute of that name.
pub(super) fn from_attributes(names: Vec<String>) -> Vec<(String, String)> {
    names.iter().map(|it| (it.clone(), format!("${{{}}}", expression::name(it)))).collect()
}

pub(super) fn invoke(p: &Properties, m: &mut Mapping) -> Converted {
    const SIZE: &str = "Response Body Attribute Size|Max Length To Put In Attribute";
    const NAMING: &str = "Response FlowFile Naming Strategy|flow-file-naming-strategy";
    const ALWAYS: &str = "Response Generation Required|Always Output Response";
    const IGNORES: &str = "Response Body Ignored|ignore-response-content";
    let into = p.fixed("Response Body Attribute Name|Put Response Body In Attribute")?;
    if p.number(SIZE)?.is_some_and(|it| it > BODY_BYTES) && into.is_some() {
        return Err(p.refusal(SIZE, "is over 4 KiB, the limit for a response in an attribute"));
    }
    let always = p.flag(ALWAYS, false)?;
    let names_by_url = p.choice(NAMING, &[("RANDOM", false), ("URL_PATH", true)])?;
    p.only_if(into.is_some() || always, IGNORES, "false")?;
    let properties = request(p, m)?;
    // Whether a request FlowFile exists. Without input, NiFi sends no request that has a body.
    let has_body = has_body(properties.get("method").text());
    let has_request = p.node.has_input() || into.is_some() || has_body;
    if into.is_some() && always && p.node.is_connected("Response") {
        return Err(p.unsupported(ALWAYS));
    }
    let wants_response = p.node.is_connected("Response") || !p.node.is_connected("Original");
    let responds = into.is_none() && (!has_request || wants_response);
    let properties = properties.with("keep_content", !responds);
    let is_get = properties.get("method").is_empty();
    let step = m.step("InvokeHTTP", properties);
    match (responds, has_request) {
        (true, true) => m.outlet("Original", port(step, "original")),
        (true, false) => m.never(&["Original"]),
        (false, _) => m.never(&["Response"]),
    }
    m.outlet(if responds { "Response" } else { "Original" }, success(step));
    m.transient = vec!["Retry".into(), "Failure".into()];
    if has_request {
        let cases = [
            ("Retry", "${invokehttp.status.code:replaceNull(0):ge(500)}"),
            ("No Retry", "${invokehttp.status.code:replaceNull(0):ge(300)}"),
        ];
        m.divide(p.node, port(step, "failure"), &cases, "Failure");
    } else {
        m.never(&ERRORS);
    }
    if let Some(name) = into {
        ["Original", "Retry", "No Retry"].iter().for_each(|it| m.gives(it, &name, BODY));
    }
    if responds && always && p.node.is_connected("Response") {
        let routes = map! {"success" => "${invokehttp.status.code:replaceNull(0):ge(300)}"};
        let router =
            m.then(port(step, "failure"), "refused", "RouteOnAttribute", map! {"routes" => routes});
        m.dropped.push(port(router, "unmatched"));
        let body = m.then(success(router), "refusal", "ReplaceText", map! {"text" => BODY});
        m.outlet("Response", success(body));
        m.note("if the response has an error status, only the first 4 KiB of its body are kept");
    }
    if responds && p.flag(IGNORES, false)? {
        m.after("Response", "empty", "ReplaceText", map! {"text" => ""});
    }
    if has_body && !p.flag(SENDS, true)? {
        // The content is emptied before the request, so no later step may need it.
        let goes_on = |name: &&str| p.node.is_connected(name) && !p.node.is_looped(name);
        if ERRORS.iter().chain(&["Original"]).any(goes_on) {
            return Err(p.unsupported(SENDS));
        }
        m.before("no_body", "ReplaceText", map! {"text" => ""});
    }
    if responds && names_by_url && is_get {
        let name =
            r"${invokehttp.request.url:replaceAll('/?(\?.*)?$', ''):substringAfterLast('/')}";
        m.gives("Response", "filename", name);
    }
    for name in ERRORS.into_iter().chain(["Response", "Original"]) {
        m.lacks(name, &["invokehttp.status.message", "invokehttp.tx.id"]);
        m.lacks(name, &["invokehttp.request.duration", "invokehttp.response.url"]);
    }
    m.gives("Failure", "invokehttp.java.exception.message", "${error.message}");
    m.lacks("Failure", &["invokehttp.java.exception.class"]);
    if !has_body {
        m.may_start(p.node);
    }
    Ok(())
}

fn has_body(method: Option<&str>) -> bool {
    matches!(method, Some("POST" | "PUT" | "PATCH"))
}

/// Ignores the properties that tune NiFi's client, and refuses the features that ours lacks.
fn client(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&[
        "Connection Timeout|Socket Connect Timeout",
        "Socket Write Timeout",
        "Socket Idle Timeout|idle-timeout",
    ]);
    p.skip(&["Socket Idle Connections|max-idle-connections", "HTTP/2 Disabled|disable-http2"]);
    p.skip(&[
        "Request Date Header Enabled|Include Date Header",
        "Response Cache Size|etag-max-cache-size",
        "Request Chunked Transfer-Encoding Enabled|Use Chunked Encoding",
        "Response Cache Enabled|use-etag",
        "Request Failure Penalization Enabled|Penalize on \"No Retry\"",
        "OAuth2 Access Token Refresh Strategy",
    ]);
    p.skip(&["Request Multipart Form-Data Filename Enabled|set-form-filename"]);
    p.only("Request Digest Authentication Enabled|Digest Authentication", "false")?;
    p.only("Request Content-Encoding|Content-Encoding", "DISABLED")?;
    p.only("Response Cookie Strategy|cookie-strategy", "DISABLED")?;
    p.none_of(&[
        "Request OAuth2 Access Token Provider|oauth2-access-token-provider",
        "Request Multipart Form-Data Name|form-body-form-name",
        "Trusted Hostname",
    ])?;
    if !p.flag("Response Redirects Enabled|Follow Redirects", true)? {
        m.note("this step always follows redirects, although they are disabled in NiFi");
    }
    Ok(())
}

fn request(p: &Properties, m: &mut Mapping) -> Converted<Yaml> {
    const PASSWORD: &str = "Request Password|Basic Authentication Password";
    client(p, m)?;
    let method =
        p.fixed("HTTP Method")?.map(|it| it.trim().to_uppercase()).filter(|it| it != "GET");
    let has_body = has_body(method.as_deref());
    let sends = p.flag(SENDS, true)? && has_body;
    let url = p.required_template("HTTP URL|Remote URL")?.trim().to_owned();
    let is_pasted =
        |(part, is_expression): &(&str, bool)| *is_expression && !part.ends_with(":urlEncode()}");
    if expression::parts(&url).iter().skip(1).any(is_pasted) {
        m.note("expressions in the URL are percent-encoded, so they cannot add a `/` or a `&`");
    }
    let content_type =
        p.template("Request Content-Type|Content-Type").filter(|it| it != "${mime.type}");
    if sends && content_type.is_none() {
        m.reads.push("mime.type".into());
    }
    let mut sent = matching_names(
        p,
        m,
        "Request Header Attributes Pattern|Attributes to Send",
        p.node.set_earlier(),
    )?;
    // NiFi never sends these.
    sent.retain(|name| !["uuid", "path"].contains(&name.as_str()));
    let mut headers = Yaml::from_iter(from_attributes(sent))
        .with("Content-Type", content_type.filter(|_| sends))
        .with("User-Agent", p.template("Request User-Agent|Useragent"));
    let username = p.text("Request Username|Basic Authentication Username")?;
    p.skip(&[PASSWORD]);
    let response_headers = response_headers(p, m)?;
    let timeout = p.millis("Socket Read Timeout|Read Timeout")?;
    let timeout = timeout.filter(|it| ![0, READ_TIMEOUT_MS].contains(it));
    let tls = tls(p, m, true)?;
    let proxy = proxy(p, m)?;
    for (property, value) in p.dynamic() {
        let key = &property.key;
        if key.starts_with("post:form:") {
            return Err(p.refusal(key, "is a form field, and multipart forms are not supported"));
        } else if property.is_sensitive {
            headers.set(key, p.secret_for(value, &folded(key)));
        } else {
            headers.set(key, p.translate(value));
        }
    }
    Ok(map! {
        "method" => method,
        "url" => url,
        "headers" => headers,
        "response_headers" => response_headers,
        "username" => username.clone(),
        "password" => username.map(|_| p.secret(PASSWORD, "password")),
        "tls" => tls,
        "proxy" => proxy,
        "timeout" => timeout.map(units::duration),
    })
}

/// NiFi turns every response header into an attribute. We take only those that a later step reads.
fn response_headers(p: &Properties, m: &mut Mapping) -> Converted<Yaml> {
    const ADDS: &str = "Response Header Request Attributes Enabled|Add Response Headers to Request";
    let adds = p.flag(ADDS, false)?;
    let prefix = p.fixed("Response Header Request Attributes Prefix")?.filter(|_| adds);
    let header = |name: &str| {
        let is_header = name.contains('-') && !name.contains(['.', ' '])
            || ["location", "etag", "link"].contains(&&*name.to_lowercase());
        let prefixed = prefix.as_deref().and_then(|it| name.strip_prefix(it.trim()));
        prefixed.or(is_header.then_some(name)).map(|it| (name.to_owned(), it.to_owned()))
    };
    let wanted: Yaml = p.node.read_later().iter().filter_map(|it| header(it)).collect();
    if adds && !wanted.is_empty() {
        m.note("only FlowFiles in `success` get the response headers as attributes");
    }
    Ok(wanted)
}

pub(super) fn get(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Connection Timeout", "Follow Redirects", "Redirect Cookie Policy", "Password"]);
    let username = p.text("Username")?;
    let filename = p.required_template("Filename")?;
    let mut headers = map! {"User-Agent" => p.template("User Agent"), "Accept" => p.template("Accept Content-Type")};
    let properties = map! {
        "url" => p.required_template("URL")?.trim(),
        "username" => username.clone(),
        "password" => username.map(|_| p.secret("Password", "password")),
        "tls" => tls(p, m, true)?,
        "proxy" => proxy(p, m)?,
        "timeout" => p.duration("Data Timeout")?,
    };
    for (name, value) in p.templates()? {
        headers.set(&name, value);
    }
    m.step_with("InvokeHTTP", properties.with("headers", headers), &["success"]);
    m.transient = vec!["failure".into()];
    m.may_start(p.node);
    m.gives("success", "filename", filename);
    let host = r"${invokehttp.request.url:replaceFirst('^\w+://([^/:?]*).*', '$1')}";
    m.gives("success", "gethttp.remote.source", host);
    m.note("this step always follows redirects, and downloads the page even if it is unchanged");
    Ok(())
}

/// The `tls` of a listener.
fn listener_tls(p: &Properties, m: &mut Mapping) -> Converted<Option<Yaml>> {
    const CLIENTS: &str = "Client Authentication";
    p.skip(&["HTTP Protocols", "Request Header Maximum Size", CLIENTS]);
    p.skip(&["Multipart Request Max Size", "Multipart Read Buffer Size"]);
    let choices = [
        ("AUTO|REQUIRED|Need Authentication", true),
        ("NONE|WANT|No Authentication|Want Authentication", false),
    ];
    let asks = p.raw(SSL).is_some() && p.choice(CLIENTS, &choices)?;
    tls(p, m, asks)
}

pub(super) fn listen(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Max Unconfirmed Flowfile Time", "Maximum Thread Pool Size|max-thread-pool-size"]);
    p.only("Return Code", "200")?;
    for keys in
        ["Authorized Subject DN Pattern|Authorized DN Pattern", "Authorized Issuer DN Pattern"]
    {
        if p.raw(keys).is_some_and(|it| it != ".*") {
            return Err(p.unsupported(keys));
        }
    }
    let path = match p.written("Base Path") {
        Some(_) => p.text("Base Path")?.unwrap_or_default(),
        None => "contentListener".into(),
    };
    let keys = "HTTP Headers to receive as Attributes (Regex)|HTTP Headers for Attributes";
    let headers = matching_names(p, m, keys, p.node.read_later())?;
    let properties = map! {
        "address" => address(m, p.required("Listening Port", Properties::text)?),
        "path" => format!("/{}", path.trim_matches('/')),
        "headers" => headers.into_iter().map(|name| (name.clone(), name)).collect::<Yaml>().with("http.filename", "filename"),
        "tls" => listener_tls(p, m)?,
    };
    m.listener("ListenHTTP", properties);
    // NiFi names a FlowFile by this header.
    m.gives("success", "filename", "${http.filename:replaceEmpty(${filename})}");
    m.gives("success", "restlistener.remote.source.host", "${http.remote.host}");
    m.gives("success", "restlistener.request.uri", "${http.path}");
    m.lacks("success", &["restlistener.remote.user.dn", "restlistener.remote.issuer.dn"]);
    m.extra("success", &["http.method", "http.path", "http.remote.host", "http.filename"]);
    Ok(())
}

pub(super) fn handle_request(p: &Properties, m: &mut Mapping) -> Converted {
    const PATHS: &str = "Allowed Paths";
    p.skip(&["HTTP Context Map", "Container Queue Size", "Maximum Threads"]);
    p.only("Default URL Character Set", "UTF-8")?;
    p.only("Allow OPTIONS", "false")?;
    let mut methods = Vec::new();
    for method in ["GET", "POST", "PUT", "DELETE", "HEAD"] {
        if p.flag(&format!("Allow {method}"), method != "HEAD")? {
            methods.push(method.to_owned());
        }
    }
    methods.extend(p.list("Additional HTTP Methods")?.iter().map(|it| it.to_uppercase()));
    let paths = p.fixed(PATHS)?.filter(|it| !["/.*", ".*"].contains(&it.as_str()));
    let path = match paths.map(|it| regex::names(&it)) {
        Some(Some(mut names)) if names.len() == 1 => names.pop(),
        Some(_) => return Err(p.refusal(PATHS, "must match either one path or all paths")),
        None => None,
    };
    let later = p.node.read_later();
    let listed = p.list("Parameters to Attributes List|parameters-to-attributes")?;
    let after = |prefix: &'static str| {
        later.iter().filter_map(move |it| Some((it.clone(), it.strip_prefix(prefix)?.to_owned())))
    };
    let query = after("http.query.param.")
        .chain(listed.into_iter().map(|it| (format!("http.param.{it}"), it)));
    let port = p.text("Listening Port")?.unwrap_or("80".into());
    let properties = map! {
        "address" => p.text("Hostname")?.map_or_else(|| address(m, port.clone()), |host| format!("{host}:{port}")),
        "path" => path,
        "methods" => methods,
        "headers" => after("http.headers.").collect::<Yaml>(),
        "query" => query.collect::<Yaml>(),
        "tls" => listener_tls(p, m)?,
    };
    m.listener("ListenHTTP", properties);
    m.gives("success", "http.request.uri", "${http.path}");
    m.gives("success", "http.remote.addr", "${http.remote.host}");
    m.lacks("success", &["http.context.identifier", "http.query.string", "http.request.url"]);
    m.lacks("success", &["http.remote.user", "http.subject.dn"]);
    m.lacks("success", &["http.multipart.name", "http.multipart.filename"]);
    m.note("this step responds itself, with 200 and no body, as soon as the request is stored");
    Ok(())
}

/// Supported only if the response does no more than acknowledge the request.
pub(super) fn handle_response(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["HTTP Context Map"]);
    let passes =
        |it: &Component| ["UpdateAttribute", "LogAttribute", "LogMessage"].contains(&it.kind());
    let is_receipt =
        p.node.nearest_earlier(|it| !passes(it)).iter().all(|it| it.kind() == "HandleHttpRequest");
    if !is_receipt || p.raw("HTTP Status Code") != Some("200") {
        return Err("a flow cannot choose the answer to an HTTP request; ListenHTTP responds with 200 as soon as the request is stored".into());
    }
    m.simple("UpdateAttribute", map! {});
    m.note("this step does nothing, because ListenHTTP has already responded, with no body");
    Ok(())
}

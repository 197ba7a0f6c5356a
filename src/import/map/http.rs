//! HTTP, as a client and as a server.

use ::regex::Regex;

use super::connections::{address, proxy, tls};
use super::text::untranslatable;
use crate::import::Carried;
use crate::import::canvas::Component;
use crate::import::mapping::{Mapping, port, success};
use crate::import::properties::{Properties, folded};
use crate::import::surroundings::Surroundings;
use crate::import::syntax::{expression, regex, units};
use crate::import::yaml::{Yaml, map};

const SSL: &str = "SSL Context Service";
const SENDS: &str = "Request Body Enabled|send-message-body";
const FAULTS: [&str; 3] = ["Retry", "No Retry", "Failure"];
const BODY: &str = "${invokehttp.response.body}";
/// How much of a response an attribute gets.
const BODY_BYTES: u64 = 4 << 10;
/// NiFi's default.
const READ_TIMEOUT_MS: u64 = 15_000;

/// Those of `names` that the regular expression in `keys` matches; or all that it does, if they are few.
pub(super) fn chosen(
    p: &Properties,
    m: &mut Mapping,
    keys: &str,
    names: Vec<String>,
) -> Carried<Vec<String>> {
    let Some(pattern) = p.fixed(keys)? else { return Ok(Vec::new()) };
    if let Some(all) = regex::names(&pattern).filter(|_| !pattern.contains("(?i")) {
        return Ok(all);
    }
    let whole = regex::whole(&pattern).and_then(|it| Regex::new(&it).ok());
    let whole = whole.map_or_else(|| untranslatable(p, keys), Ok)?;
    m.note(p.refusal(keys, "became a list, of the names that this flow shows a use for"));
    Ok(names.into_iter().filter(|name| whole.is_match(name)).collect())
}

/// A header for each of `names`, from the attribute of that name.
pub(super) fn from_attributes(names: Vec<String>) -> Vec<(String, String)> {
    names
        .into_iter()
        .map(|name| (name.clone(), format!("${{{}}}", expression::name(&name))))
        .collect()
}

pub(super) fn invoke(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    const SIZE: &str = "Response Body Attribute Size|Max Length To Put In Attribute";
    const NAMING: &str = "Response FlowFile Naming Strategy|flow-file-naming-strategy";
    const IGNORES: &str = "Response Body Ignored|ignore-response-content";
    let into = p.fixed("Response Body Attribute Name|Put Response Body In Attribute")?;
    if p.number(SIZE)?.is_some_and(|it| it > BODY_BYTES) && into.is_some() {
        return Err(p.refusal(SIZE, "is over the 4 KiB that an attribute gets here"));
    }
    let always = p.flag("Response Generation Required|Always Output Response", false)?;
    let names_by_url = p.choice(NAMING, &[("RANDOM", false), ("URL_PATH", true)])?;
    p.only_if(into.is_some() || always, IGNORES, "false")?;
    let properties = request(p, m, place)?;
    // With nothing to send, NiFi sends nothing.
    let has_body = has_body(properties.get("method").text());
    let has_request = place.has_input() || into.is_some() || has_body;
    let responds = match (into.is_some(), always) {
        (true, true) if place.is_connected("Response") => {
            return p.unmatched("Response Generation Required|Always Output Response");
        }
        (true, _) => false,
        (false, _) => {
            !has_request || place.is_connected("Response") || !place.is_connected("Original")
        }
    };
    let properties = properties.with("keep_content", !responds);
    let is_get = properties.get("method").is_empty();
    let step = m.step("InvokeHTTP", properties);
    match (responds, has_request) {
        (true, true) => m.outlet("Original", port(step, "original")),
        (true, false) => m.never(&["Original"]),
        (false, _) => m.never(&["Response"]),
    }
    m.outlet(if responds { "Response" } else { "Original" }, success(step));
    m.faults = vec!["Retry".into(), "Failure".into()];
    if has_request {
        let cases = [
            ("Retry", "${invokehttp.status.code:replaceNull(0):ge(500)}"),
            ("No Retry", "${invokehttp.status.code:replaceNull(0):ge(300)}"),
        ];
        m.divide(place, port(step, "failure"), &cases, "Failure");
    } else {
        m.never(&FAULTS);
    }
    if let Some(name) = into {
        m.gives("Original", &name, BODY);
        FAULTS[..2].iter().for_each(|it| m.gives(it, &name, BODY));
    }
    if responds && always && place.is_connected("Response") {
        let routes = map! {"success" => "${invokehttp.status.code:replaceNull(0):ge(300)}"};
        let router =
            m.then(port(step, "failure"), "refused", "RouteOnAttribute", map! {"routes" => routes});
        m.dropped.push(port(router, "unmatched"));
        let body = m.then(success(router), "refusal", "ReplaceText", map! {"text" => BODY});
        m.outlet("Response", success(body));
        m.note("of a response with an error, only the first 4 KiB are passed on");
    }
    if responds && p.flag(IGNORES, false)? {
        m.after("Response", "empty", "ReplaceText", map! {"text" => ""});
    }
    if has_body && !p.flag(SENDS, true)? {
        // The content has to go first, so nothing may need it afterwards.
        let goes_on = |name: &&str| place.is_connected(name) && !place.is_looped(name);
        if FAULTS.iter().chain(&["Original"]).any(goes_on) {
            return p.unmatched(SENDS);
        }
        m.before("no_body", "ReplaceText", map! {"text" => ""});
    }
    if responds && names_by_url && is_get {
        m.gives(
            "Response",
            "filename",
            r"${invokehttp.request.url:replaceAll('/?(\?.*)?$', ''):substringAfterLast('/')}",
        );
    }
    for name in FAULTS.into_iter().chain(["Response", "Original"]) {
        m.lacks(
            name,
            &["invokehttp.status.message", "invokehttp.tx.id", "invokehttp.request.duration"],
        );
        m.lacks(name, &["invokehttp.response.url"]);
    }
    m.gives("Failure", "invokehttp.java.exception.message", "${error.message}");
    m.lacks("Failure", &["invokehttp.java.exception.class"]);
    if !has_body {
        m.may_start(place);
    }
    Ok(())
}

fn has_body(method: Option<&str>) -> bool {
    matches!(method, Some("POST" | "PUT" | "PATCH"))
}

/// Passes over what tunes NiFi's client, and refuses what ours lacks.
fn client(p: &Properties, m: &mut Mapping) -> Carried {
    p.skip(&[
        "Connection Timeout|Socket Connect Timeout",
        "Socket Write Timeout",
        "Socket Idle Timeout|idle-timeout",
    ]);
    p.skip(&["Socket Idle Connections|max-idle-connections", "HTTP/2 Disabled|disable-http2"]);
    p.skip(&[
        "Request Date Header Enabled|Include Date Header",
        "Response Cache Size|etag-max-cache-size",
    ]);
    p.skip(&[
        "Request Chunked Transfer-Encoding Enabled|Use Chunked Encoding",
        "Response Cache Enabled|use-etag",
    ]);
    p.skip(&[
        "Request Failure Penalization Enabled|Penalize on \"No Retry\"",
        "OAuth2 Access Token Refresh Strategy",
    ]);
    p.skip(&["Request Multipart Form-Data Filename Enabled|set-form-filename"]);
    for (keys, allowed) in [
        ("Request Digest Authentication Enabled|Digest Authentication", "false"),
        ("Request Content-Encoding|Content-Encoding", "DISABLED"),
        ("Response Cookie Strategy|cookie-strategy", "DISABLED"),
    ] {
        p.only(keys, allowed)?;
    }
    p.none_of(&[
        "Request OAuth2 Access Token Provider|oauth2-access-token-provider",
        "Request Multipart Form-Data Name|form-body-form-name",
        "Trusted Hostname",
    ])?;
    if !p.flag("Response Redirects Enabled|Follow Redirects", true)? {
        m.note("it follows redirects, which NiFi was told not to");
    }
    Ok(())
}

fn request(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried<Yaml> {
    const PASSWORD: &str = "Request Password|Basic Authentication Password";
    client(p, m)?;
    let method =
        p.fixed("HTTP Method")?.map(|it| it.trim().to_uppercase()).filter(|it| it != "GET");
    let has_body = has_body(method.as_deref());
    let sends = p.flag(SENDS, true)? && has_body;
    let url = p.needed_template("HTTP URL|Remote URL")?.trim().to_owned();
    let is_pasted =
        |(part, is_expression): &(&str, bool)| *is_expression && !part.ends_with(":urlEncode()}");
    if expression::parts(&url).iter().skip(1).any(is_pasted) {
        m.note(
            "what an expression puts in the URL is percent-encoded, so it can add no `/` or `&`",
        );
    }
    let content_type =
        p.template("Request Content-Type|Content-Type").filter(|it| it != "${mime.type}");
    m.reads.extend((sends && content_type.is_none()).then(|| "mime.type".into()));
    let mut sent =
        chosen(p, m, "Request Header Attributes Pattern|Attributes to Send", place.set_earlier())?;
    // NiFi never sends these.
    sent.retain(|name| !["uuid", "path"].contains(&name.as_str()));
    let mut headers = Yaml::from_iter(from_attributes(sent))
        .with("Content-Type", content_type.filter(|_| sends))
        .with("User-Agent", p.template("Request User-Agent|Useragent"));
    let username = p.text("Request Username|Basic Authentication Username")?;
    p.skip(&[PASSWORD]);
    let response_headers = response_headers(p, m, place)?;
    let timeout = p
        .millis("Socket Read Timeout|Read Timeout")?
        .filter(|it| ![0, READ_TIMEOUT_MS].contains(it));
    let tls = tls(p, m, SSL, true)?;
    let proxy = proxy(p, m)?;
    for (property, value) in p.dynamic() {
        let key = &property.key;
        if key.starts_with("post:form:") {
            return Err(p.refusal(key, "is part of a form, which is not sent here"));
        }
        headers.set(
            key,
            if property.is_sensitive {
                p.secret_for(value, &folded(key))
            } else {
                p.translate(value)
            },
        );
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

/// NiFi makes an attribute of every header of the response, and we of those that are read later.
fn response_headers(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried<Yaml> {
    const ADDS: &str = "Response Header Request Attributes Enabled|Add Response Headers to Request";
    let adds = p.flag(ADDS, false)?;
    let prefix = p.fixed("Response Header Request Attributes Prefix")?.filter(|_| adds);
    let header = |name: &str| {
        let is_header = name.contains('-') && !name.contains(['.', ' '])
            || ["location", "etag", "link"].contains(&&*name.to_lowercase());
        let prefixed = prefix.as_deref().and_then(|it| name.strip_prefix(it.trim()));
        prefixed.or(is_header.then_some(name)).map(|it| (name.to_owned(), it.to_owned()))
    };
    let wanted: Yaml = place.read_later().iter().filter_map(|it| header(it)).collect();
    if adds && !wanted.is_empty() {
        m.note("only what leaves by `success` has the headers of the response");
    }
    Ok(wanted)
}

pub(super) fn get(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    p.skip(&["Connection Timeout", "Follow Redirects", "Redirect Cookie Policy", "Password"]);
    let username = p.text("Username")?;
    let filename = p.needed_template("Filename")?;
    let mut headers = map! {"User-Agent" => p.template("User Agent"), "Accept" => p.template("Accept Content-Type")};
    let properties = map! {
        "url" => p.needed_template("URL")?.trim(),
        "username" => username.clone(),
        "password" => username.map(|_| p.secret("Password", "password")),
        "tls" => tls(p, m, SSL, true)?,
        "proxy" => proxy(p, m)?,
        "timeout" => p.duration("Data Timeout")?,
    };
    p.templates()?.into_iter().for_each(|(name, value)| headers.set(&name, value));
    let step = m.step("InvokeHTTP", properties.with("headers", headers));
    m.same(step, &["success"]);
    m.faults = vec!["failure".into()];
    m.may_start(place);
    m.gives("success", "filename", filename);
    let host = r"${invokehttp.request.url:replaceFirst('^\w+://([^/:?]*).*', '$1')}";
    m.gives("success", "gethttp.remote.source", host);
    m.note("it follows redirects, and takes the page each time, whether it has changed or not");
    Ok(())
}

/// The `tls` of a listener.
fn secured(p: &Properties, m: &mut Mapping) -> Carried<Option<Yaml>> {
    const CLIENTS: &str = "Client Authentication";
    p.skip(&[
        "HTTP Protocols",
        CLIENTS,
        "Multipart Request Max Size",
        "Multipart Read Buffer Size",
    ]);
    p.skip(&["Request Header Maximum Size"]);
    let choices = [
        ("AUTO|REQUIRED|Need Authentication", true),
        ("NONE|WANT|No Authentication|Want Authentication", false),
    ];
    let asks = p.raw(SSL).is_some() && p.choice(CLIENTS, &choices)?;
    tls(p, m, SSL, asks)
}

pub(super) fn listen(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    p.skip(&["Max Unconfirmed Flowfile Time", "Maximum Thread Pool Size|max-thread-pool-size"]);
    p.only("Return Code", "200")?;
    for keys in
        ["Authorized Subject DN Pattern|Authorized DN Pattern", "Authorized Issuer DN Pattern"]
    {
        if p.raw(keys).is_some_and(|it| it != ".*") {
            return p.unmatched(keys);
        }
    }
    let path = match p.written("Base Path") {
        Some(_) => p.text("Base Path")?.unwrap_or_default(),
        None => "contentListener".into(),
    };
    let headers = chosen(
        p,
        m,
        "HTTP Headers to receive as Attributes (Regex)|HTTP Headers for Attributes",
        place.read_later(),
    )?;
    let properties = map! {
        "address" => address(m, p.needed("Listening Port", Properties::text)?),
        "path" => format!("/{}", path.trim_matches('/')),
        "headers" => headers.into_iter().map(|name| (name.clone(), name)).collect::<Yaml>().with("http.filename", "filename"),
        "tls" => secured(p, m)?,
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

pub(super) fn handle_request(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    const PATHS: &str = "Allowed Paths";
    p.skip(&["HTTP Context Map", "Container Queue Size", "Maximum Threads"]);
    p.only("Default URL Character Set", "UTF-8")?;
    p.only("Allow OPTIONS", "false")?;
    let mut methods = Vec::new();
    for (method, default) in
        [("GET", true), ("POST", true), ("PUT", true), ("DELETE", true), ("HEAD", false)]
    {
        methods.extend(p.flag(&format!("Allow {method}"), default)?.then(|| method.to_owned()));
    }
    methods.extend(p.list("Additional HTTP Methods")?.iter().map(|it| it.to_uppercase()));
    let path = match p
        .fixed(PATHS)?
        .filter(|it| !["/.*", ".*"].contains(&it.as_str()))
        .map(|it| regex::names(&it))
    {
        Some(Some(mut names)) if names.len() == 1 => names.pop(),
        Some(_) => return Err(p.refusal(PATHS, "takes several paths, and here it is one or all")),
        None => None,
    };
    let later = place.read_later();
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
        "tls" => secured(p, m)?,
    };
    m.listener("ListenHTTP", properties);
    m.gives("success", "http.request.uri", "${http.path}");
    m.gives("success", "http.remote.addr", "${http.remote.host}");
    m.lacks(
        "success",
        &["http.context.identifier", "http.query.string", "http.request.url", "http.remote.user"],
    );
    m.lacks("success", &["http.subject.dn", "http.multipart.name", "http.multipart.filename"]);
    m.note("it answers 200 with no body as soon as a request is safe in the store");
    Ok(())
}

/// Carried over only where it says no more than that the request has arrived.
pub(super) fn handle_response(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    p.skip(&["HTTP Context Map"]);
    let passes =
        |it: &Component| ["UpdateAttribute", "LogAttribute", "LogMessage"].contains(&it.kind());
    let is_receipt =
        place.nearest_earlier(|it| !passes(it)).iter().all(|it| it.kind() == "HandleHttpRequest");
    if !is_receipt || p.raw("HTTP Status Code") != Some("200") {
        return Err("a flow cannot choose the answer to a request here".into());
    }
    m.simple("UpdateAttribute", map! {});
    m.note("the listener has answered already, and without the request's content");
    Ok(())
}

//! Escaping for XML and HTML.
//!
//! NiFi writes and reads exactly the entities of HTML 3 or 4. Libraries know HTML 5's, which have
//! several names for many characters, so the older set is listed here.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::expr::function::{Absent, EvalResult, Function, Gives, on_text};

pub(super) const FUNCTIONS: &[Function] = &[
    on_text("escapeXml", &[], Gives::Text, |text, _| escape(&text, Markup::Xml))
        .absent(Absent::Empty)
        .doc("Escapes for XML 1.0, and removes the characters that XML forbids.")
        .example("${literal('a<b'):escapeXml()}", "a&lt;b"),
    on_text("unescapeXml", &[], Gives::Text, |text, _| unescape(&text, Markup::Xml))
        .absent(Absent::Empty)
        .doc("Decodes XML entities.")
        .example("${literal('&lt;&#65;'):unescapeXml()}", "<A"),
    on_text("escapeHtml3", &[], Gives::Text, |text, _| escape(&text, Markup::Html3))
        .absent(Absent::Empty)
        .doc("Escapes with the entities of HTML 3.")
        .example("${literal('é €'):escapeHtml3()}", "&eacute; €"),
    on_text("unescapeHtml3", &[], Gives::Text, |text, _| unescape(&text, Markup::Html3))
        .absent(Absent::Empty)
        .doc("Decodes the entities of HTML 3.")
        .example("${literal('&eacute; &euro;'):unescapeHtml3()}", "é &euro;"),
    on_text("escapeHtml4", &[], Gives::Text, |text, _| escape(&text, Markup::Html4))
        .absent(Absent::Empty)
        .doc("Escapes with the entities of HTML 4.")
        .example("${literal('é €'):escapeHtml4()}", "&eacute; &euro;"),
    on_text("unescapeHtml4", &[], Gives::Text, |text, _| unescape(&text, Markup::Html4))
        .absent(Absent::Empty)
        .doc("Decodes the entities of HTML 4.")
        .example("${literal('&eacute; &euro;'):unescapeHtml4()}", "é €"),
];

/// Runs of characters: the first one's code in hex, then a name for each.
const ENTITIES: &str = "\
    22=quot 26=amp,apos 3c=lt 3e=gt \
    a0=nbsp,iexcl,cent,pound,curren,yen,brvbar,sect,uml,copy,ordf,laquo,not,shy,reg,macr,deg,\
    plusmn,sup2,sup3,acute,micro,para,middot,cedil,sup1,ordm,raquo,frac14,frac12,frac34,iquest,\
    Agrave,Aacute,Acirc,Atilde,Auml,Aring,AElig,Ccedil,Egrave,Eacute,Ecirc,Euml,Igrave,Iacute,\
    Icirc,Iuml,ETH,Ntilde,Ograve,Oacute,Ocirc,Otilde,Ouml,times,Oslash,Ugrave,Uacute,Ucirc,Uuml,\
    Yacute,THORN,szlig,agrave,aacute,acirc,atilde,auml,aring,aelig,ccedil,egrave,eacute,ecirc,\
    euml,igrave,iacute,icirc,iuml,eth,ntilde,ograve,oacute,ocirc,otilde,ouml,divide,oslash,\
    ugrave,uacute,ucirc,uuml,yacute,thorn,yuml 152=OElig,oelig 160=Scaron,scaron 178=Yuml \
    192=fnof 2c6=circ 2dc=tilde 391=Alpha,Beta,Gamma,Delta,Epsilon,Zeta,Eta,Theta,Iota,Kappa,\
    Lambda,Mu,Nu,Xi,Omicron,Pi,Rho 3a3=Sigma,Tau,Upsilon,Phi,Chi,Psi,Omega 3b1=alpha,beta,gamma,\
    delta,epsilon,zeta,eta,theta,iota,kappa,lambda,mu,nu,xi,omicron,pi,rho,sigmaf,sigma,tau,\
    upsilon,phi,chi,psi,omega 3d1=thetasym,upsih 3d6=piv 2002=ensp,emsp 2009=thinsp 200c=zwnj,\
    zwj,lrm,rlm 2013=ndash,mdash 2018=lsquo,rsquo,sbquo 201c=ldquo,rdquo,bdquo 2020=dagger,\
    Dagger,bull 2026=hellip 2030=permil 2032=prime,Prime 2039=lsaquo,rsaquo 203e=oline \
    2044=frasl 20ac=euro 2111=image 2118=weierp 211c=real 2122=trade 2135=alefsym 2190=larr,\
    uarr,rarr,darr,harr 21b5=crarr 21d0=lArr,uArr,rArr,dArr,hArr 2200=forall 2202=part,exist \
    2205=empty 2207=nabla,isin,notin 220b=ni 220f=prod 2211=sum,minus 2217=lowast 221a=radic \
    221d=prop,infin 2220=ang 2227=and,or,cap,cup,int 2234=there4 223c=sim 2245=cong 2248=asymp \
    2260=ne,equiv 2264=le,ge 2282=sub,sup,nsub 2286=sube,supe 2295=oplus 2297=otimes 22a5=perp \
    22c5=sdot 2308=lceil,rceil,lfloor,rfloor 2329=lang,rang 25ca=loz 2660=spades 2663=clubs \
    2665=hearts,diams";

fn entities() -> impl Iterator<Item = (char, &'static str)> {
    ENTITIES.split(' ').filter_map(|run| run.split_once('=')).flat_map(|(first, names)| {
        let first = u32::from_str_radix(first, 16).ok().and_then(char::from_u32);
        first.into_iter().flat_map(|first| first..).zip(names.split(','))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Markup {
    Xml,
    Html3,
    Html4,
}

impl Markup {
    fn has_entity_for(self, c: char) -> bool {
        match self {
            Self::Xml => c.is_ascii(),
            Self::Html3 => c != '\'' && c <= 'ÿ',
            Self::Html4 => c != '\'',
        }
    }
}

fn escape(text: &str, markup: Markup) -> EvalResult<'static> {
    static NAMES: LazyLock<HashMap<char, &str>> = LazyLock::new(|| entities().collect());
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match (c, NAMES.get(&c)) {
            (_, Some(name)) if markup.has_entity_for(c) => out.extend(["&", name, ";"]),
            _ if markup != Markup::Xml => out.push(c),
            ('\t' | '\n' | '\r' | '\u{85}', _) => out.push(c),
            ('\0'..' ' | '\u{fffe}' | '\u{ffff}', _) => {}
            ('\u{7f}'..='\u{9f}', _) => out.push_str(&format!("&#{};", u32::from(c))),
            _ => out.push(c),
        }
    }
    Ok(out.into())
}

fn unescape(text: &str, markup: Markup) -> EvalResult<'static> {
    static CHARS: LazyLock<HashMap<&str, char>> =
        LazyLock::new(|| entities().map(|(c, name)| (name, c)).collect());
    let named = |name: &str| match name.strip_prefix('#') {
        Some(number) => char::from_u32(match number.strip_prefix(['x', 'X']) {
            Some(hex) => u32::from_str_radix(hex, 16).ok()?,
            None => number.parse().ok()?,
        }),
        None => CHARS.get(name).copied().filter(|c| markup.has_entity_for(*c)),
    };
    let mut pieces = text.split('&');
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let entity = piece.split_once(';').and_then(|(name, rest)| Some((named(name)?, rest)));
        let (c, rest) = entity.unwrap_or(('&', piece));
        out.push(c);
        out.push_str(rest);
    }
    Ok(out.into())
}

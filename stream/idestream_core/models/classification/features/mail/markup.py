"""Cut crafted HTML down to what is read of it, so that parsing takes time in proportion to its length.

A parser compares each attribute with those before it, gathers those of all `body` tags in one element, and
copies an unclosed link or formatting tag, with its attributes, into every later paragraph.
"""

import re

MAX_MARKUP = 2**18  # characters without inline pictures; Gmail shows 100,000
MAX_TAGS = 10_000  # several times a long newsletter's
MAX_TARGET = 2000  # characters of a link's address
# Below these three, even the worst arrangement is parsed in a moment.
LONG_MARKUP = 2**14
MANY_TAGS = 1000
LONG_TAG = 500

_READ_ATTRIBUTES = ("href", "action", "style")
_INLINE_PICTURE = re.compile(r";base64,[\w+/=\s]+")
_FORMATTING = re.compile(r"<(/?)(?i:[bisu]|big|code|em|font|nobr|small|strike|strong|tt)(?=[\s/>])")
_MERGED = re.compile("<(?=(?i:html|body))")
_VALUE = r"""=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+)"""
_ATTRIBUTE = re.compile(rf"([^\s/=]++)\s*+({_VALUE})?", re.ASCII)
_TAG = re.compile(  # comments, scripts and styles are passed over, since they hold no tags
    rf"<(?:!(?=--).*?(?:--!?>|\Z)|(?i:script|style)[\s/>].*?(?:</(?i:script|style)|\Z)"
    rf"|([a-zA-Z][^\s/>]*+)((?:[^>=]++|{_VALUE})*+))",
    re.ASCII | re.DOTALL,
)


def simplified(markup: str) -> str:
    if len(markup) > MAX_MARKUP:
        markup = _INLINE_PICTURE.sub("", markup)[:MAX_MARKUP]
    is_long = len(markup) > LONG_MARKUP
    if is_long or markup.count("<") > MANY_TAGS:
        markup = _FORMATTING.sub(r"<\1span", "<".join(markup.split("<")[:MAX_TAGS]))
    return _TAG.sub(_without_unread_attributes, _MERGED.sub("<x-", markup)) if is_long else markup


def _without_unread_attributes(tag: re.Match[str]) -> str:
    if len(tag[2] or "") <= LONG_TAG:
        return tag[0]
    values = {name.lower(): value for name, value in reversed(_ATTRIBUTE.findall(tag[2]))}  # the first holds
    kept = (f' {name}="{_unquoted(values[name])}"' for name in _READ_ATTRIBUTES if name in values)
    return f"<{tag[1]}{''.join(kept)}"


def _unquoted(value: str) -> str:
    return value.removeprefix("=").strip().strip("\"'").strip()[:MAX_TARGET].replace('"', "&quot;")

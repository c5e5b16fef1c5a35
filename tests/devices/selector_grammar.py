"""Generates well-typed selectors, and devices for them to look at.

In a rule, `$int` stands for any expression of that type, and `$bool@x=int` for one that may also use the
variable `x`. A name with a capital stands for one of `TERMINALS`. The order in which a map is iterated is
random in Go, so no rule's value depends on it.
"""

import re

from tests.devices.manifests import DRIVER


def _words(text):
    return text.split()


def _quoted(texts):
    return [f"'{text}'" for text in texts.split("|")]


_VERSIONS = "1.0.0|1.2.3|1.10.0|2.0.0-rc.1|2.0.0-rc.11|2.0.0-1|2.0.0-a.b+c|2.0.0+7|2.0.0"
_QUANTITIES = "0|1|80Gi|81920Mi|40G|1500m|1.5|1k|1e3|1Ti|100Ti|2Pi|1.5Gi|1000m|100n|5E"
_STRINGS = ["", "a", "large", "Kestrel-80", "a,b,,c", " pad ", "abab", "é☃x", "12", "1.2.3", "4Gi", "::1"]
TERMINALS = {
    "Bool": ["true", "false"],
    "Int": [*_words("0 0 1 1 2 2 3 7 -1 -7 80 0x1F 1000000"), str(2**63 - 1), str(-(2**63))],
    "Index": _words("0 0 0 1 1 1 2 2 3 4 10 -1"),
    "Uint": ["0u", "1u", "2U", "7u", "0xFFu", f"{2**64 - 1}u"],
    "Double": _words("0.0 -0.0 1.0 2.0 .5 2.5 -1.5 0.1 1e6 123456.789 1e-5 1e21 9.3e18 1e308"),
    "String": [
        *(f"'{text}'" for text in _STRINGS),
        *_quoted(r"b|,|-|ab|\n\t|\x41\101\u00e9|it\'s|a\x00b|\U0001F600|\u00a0a\x1f|device.attributes["),
        *('"q\\""', r"r'\d'", "'''a'b'''", '"""// x"""'),
    ],
    "Bytes": ["b''", "b'a'", "b'ab'", "b'é'", r"b'\303\251'", r"b'\xff\x00'"],
    "Number": _quoted("0|12|-3|+4|007|1.5|1e3|.5|5.| 1|1_0|0x10|0x1p-2|inf|-Infinity|NaN|1e999|T|TRUE|tRue|"),
    "Domain": [*[f"'{DRIVER}'"] * 8, "device.driver", "'pci'", "'x.io'", "'gpu.' + 'example.com'"],
    "Name": _words("index cores model family healthy firmware mixed absent"),
    "Version": _quoted(_VERSIONS),
    "OddVersion": _quoted(
        "v1.2.3|1.2|v1|01.02.03|1.0.0-01|1.0.0-|1.0-a|1.0.0+|1.0.00-a|1.0.-a|1..2|1.2.3.4|"
    ),
    "Quantity": _quoted(_QUANTITIES),
    "OddQuantity": _quoted("-1|+2Ki|.5|5.|1.0|1e-3|1E2|1e-12|16Ei|9223372036854775807|Gi|.|-|Pi|1K|1 |1e|"),
    "Pattern": _quoted(r"^a|[0-9]+|b*|^K.*0$|(a)(b)?|(?i)LARGE|\\d|\\pL|[[:alpha:]]{2}|a\x7cab|\\b|.|$|"),
    "Url": _quoted(
        "https://example.com|HTTP://u:p@Host:80/a/b?k=1&k=2&j|https://[::1]:443/a b|/path?a=b+c%21&x;y=1&%z"
        "|/a%2Fb/é|//host/p|mailto:a@b|https://h/p#frag|https://h:/%41[x]|ftp://[fe80::1%25en0]/|file:///etc"
    ),
    "OddUrl": _quoted(
        "../up|*|a:|:a|http://a:b/|http://a b/|http://h/%zz|http://h#f|/p#%z|http://[::1|/?%z|"
    ),
    "Ip": _quoted(
        "10.1.2.3|127.0.0.1|0.0.0.0|169.254.0.1|224.0.0.1|255.255.255.255|::|::1|fe80::1|ff02::1|2001:DB8::1"
        "|2001:db8:0:0:1:0:0:1|::1.2.3.4"
    ),
    "OddIp": _quoted("01.2.3.4|1.2.3|::ffff:1.2.3.4|fe80::1%eth0|1:2:3:4:5:6:7::|1.2.3.4/8|1.2.3.256|"),
    "Cidr": _quoted("10.0.0.0/8|10.1.2.3/8|10.1.0.0/16|0.0.0.0/0|127.0.0.1/32|::/0|2001:db8::/32|fe80::1/10"),
    "OddCidr": _quoted("10.0.0.0|10.0.0.0/33|10.0.0.0/08|::ffff:1.2.3.4/120|10.0.0.0/+8|/8"),
    "Duration": _quoted("0|1s|90m|-1.5h|1h2m3.004s|1500us|.5ms|1ns|2562047h"),
    "Timestamp": _quoted(
        "1970-01-01T00:00:00Z|2024-02-29T23:59:59.123456789Z|2025-07-01T01:30:00+05:30|1969-12-31T23:59:59.5Z"
    ),
    "Zone": _quoted("UTC|+05:30|-08:00|-00:30|America/New_York|Nowhere/City|"),
    "Part": _words("FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds Milliseconds"),
    "Unit": ["Hours", "Minutes", "Seconds", "Milliseconds"],
    "Format": _words(
        "dns1123Label dns1123Subdomain dns1035Label dns1123LabelPrefix dns1123SubdomainPrefix "
        "dns1035LabelPrefix qualifiedName labelValue uri uuid byte date datetime"
    ),
    "Formatted": _quoted(
        f"a-|A-|a.-|a.b|1a|a_b|x.io/Name|/a|a/|a/b/c|{'a' * 64}|{'A' * 64}|YQ==|YQ|2024-02-29|2023-02-29|/p|"
        "|2024-01-01T10:00:00.5Z|2024-01-01t24:00:00z|2024-01-01T10:00:00|123e4567-e89b-12d3-a456-426614174000"
        "|123E4567E89B12D3A456426614174000"
    ),
    "Order": ["<", "<=", ">", ">=", "==", "!="],
    "Equality": ["==", "==", "!="],
    "Arithmetic": ["+", "-", "*", "/"],
    "Quantifier": ["all", "exists", "exists_one"],
    "Comparison": ["isLessThan", "isGreaterThan"],
    "IpTest": _words("isUnspecified isLoopback isLinkLocalUnicast isLinkLocalMulticast isGlobalUnicast"),
    "UrlPart": ["Scheme", "Host", "Hostname", "Port", "EscapedPath"],
    "SetTest": ["contains", "equivalent", "intersects"],
}

# For each type: the rules that end a branch, and after the blank line those that go on.
_RULES = {
    "bool": """$Bool ; $domain.healthy ; has($domain.$Name) ; device.allowMultipleAllocations

        ($bool && $bool) ; ($bool || $bool) ; ($bool || $bool && $bool || $bool) ; !($bool) ; !!($bool)
        ($int $Order $int) ; ($int < $double) ; ($uint >= $int) ; ($double <= $uint)
        ($string $Order $string) ; ($bytes $Order $bytes) ; ($bool $Order $bool)
        ($double $Order $double) ; ($duration $Order $duration) ; ($timestamp $Order $timestamp)
        ($any $Order $any) ; ($any $Equality $any) ; ($any $Equality $any) ; ($any $Equality null)
        ([$any] $Equality [$any]) ; ($quantity $Equality $quantity) ; ($semver $Equality $semver)
        ($ip $Equality $ip) ; ($url == $url) ; ($cidr $Equality $cidr) ; ($ints $Equality $ints)
        ($map $Equality $map) ; ($option == $option) ; ($domain $Equality $domain)
        (type($any) == type($any)) ; (type($any) != map) ; (type($any) == string) ; ($int in $ints)
        ($string in $strings) ; ($any in [$any, $any]) ; ($any in [$String, $String])
        ($any in [$Int, $Int]) ; ($any in {'a': 1}) ; ($string in $map) ; ('$Name' in $domain)
        ($Domain in $domains) ; has($map.a) ; has($domains.pci) ; has($any.a)
        !has($domains[?$Domain].$Name) ; $option.hasValue() ; $domain.?$Name.hasValue()
        $domains[?$Domain].hasValue() ; optional.ofNonZeroValue($any).hasValue()
        $string.contains($string) ; $string.startsWith($string) ; $string.endsWith($string)
        $string.matches($Pattern) ; matches($string, $Pattern) ; bool($number)
        $ints.$Quantifier(x, $bool@x=int) ; $strings.$Quantifier(s, $bool@s=string)
        $ints.existsOne(i, x, i == x) ; $domain.$Quantifier(s, $bool@s=string)
        $domain.$Quantifier(s, v, $bool@s=string@v=any)
        $domains.$Quantifier(s, d, $bool@s=string@d=domain) ; $ints.$Quantifier(i, x, $bool@i=int@x=int)
        $ints.isSorted() ; $strings.isSorted() ; [$any, $any].isSorted() ; sets.$SetTest($ints, $ints)
        sets.$SetTest([$any, $any], [$any]) ; $quantity.$Comparison($quantity) ; $quantity.isInteger()
        $semver.$Comparison($semver) ; isQuantity($OddQuantity) ; isQuantity($string) ; isSemver($string)
        isSemver($OddVersion, $bool) ; isURL($OddUrl) ; isURL($Url) ; isIP($OddIp) ; isIP($string)
        isCIDR($OddCidr) ; ip.isCanonical($Ip) ; $ip.$IpTest() ; $cidr.containsIP($ip)
        $cidr.containsIP($Ip) ; $cidr.containsIP($OddIp) ; $cidr.containsCIDR($cidr)
        $cidr.containsCIDR($Cidr) ; $cidr.containsCIDR($OddCidr)
        format.$Format().validate($string).hasValue() ; format.named($string).hasValue()
        (format.$Format() == format.named('$Format').value())""",
    "int": """$Int ; $Index ; $domain.index ; $domain['cores']

        ($int $Arithmetic $int) ; ($int $Arithmetic $int $Arithmetic $int) ; ($int % $int) ; -($int)
        int($double) ; int($uint) ; int($number) ; int($timestamp) ; int($duration) ; int($any)
        size($string) ; $bytes.size() ; $ints.size() ; size($map) ; $domain.size() ; $domains.size()
        size($any) ; $ints[$Index] ; $ints[$any] ; $map.a ; $map[$string] ; $option.value()
        $option.orValue($int) ; {1: 2, 2: 3}[$any] ; {true: 2}[$any] ; $ints.sum() ; $ints.min()
        $ints.max() ; $ints.indexOf($int) ; $strings.lastIndexOf($string) ; [$any, $any].indexOf($any)
        $string.indexOf($string) ; $string.indexOf($string, $Index) ; $string.lastIndexOf($string)
        $string.lastIndexOf($string, $Index) ; $quantity.compareTo($quantity) ; $quantity.asInteger()
        sign($quantity) ; $semver.compareTo($semver) ; $semver.major() ; $semver.minor() ; $semver.patch()
        $ip.family() ; $cidr.prefixLength() ; $timestamp.get$Part() ; $timestamp.get$Part($Zone)
        $duration.get$Unit() ; $url.getQuery().size()
        format.$Format().validate($Formatted).orValue([]).size()
        format.named('$Format').value().validate($Formatted).orValue([]).size()""",
    "uint": """$Uint

        ($uint $Arithmetic $uint) ; ($uint % $uint) ; uint($int) ; uint($double) ; uint($number)
        [uint($uint), $Uint].sum()""",
    "double": """$Double

        ($double $Arithmetic $double) ; -($double) ; double($int) ; double($uint) ; double($number)
        $quantity.asApproximateFloat() ; ($ints.map(x, double(x)).sum() + $double)
        [double($double), $Double].max()""",
    "string": """$String ; $String ; $domain.model ; $domain['family'] ; device.driver

        ($string + $string) ; string($int) ; string($uint) ; string($double) ; string($bool)
        string($bytes) ; string($duration) ; string($timestamp) ; string($ip) ; string($cidr)
        string($any) ; $string.charAt($Index) ; $string.lowerAscii() ; $string.upperAscii()
        $string.trim() ; $string.replace($string, $string) ; $string.replace($string, $String, $Index)
        $string.substring($Index) ; $string.substring($Index, $Index) ; $strings.join()
        $strings.join($string) ; strings.quote($string) ; $string.find($Pattern) ; $strings[$Index]
        $strings.min() ; $domain.?model.orValue($string) ; $url.get$UrlPart() ; '%s'.format([$any])
        ['%s %s', '%', '%z'][$Index % 3].format([$any]) ; '%s'.format([[$any, $any]])
        '%s%%'.format([$map]) ; '%d %x %o %b'.format([$int, $int, $uint, $int])
        '%f %.2f'.format([$double, $double]) ; '%e'.format([$double]) ; '%X %x'.format([$string, $bytes])
        '%d'.format([$any]) ; '%.1f'.format([$any]) ; '%s'.format([$url.getQuery()])""",
    "number": """[$Number][0]

        [$Number][0] ; [$Number][0] ; string($int)""",
    "bytes": """$Bytes

        ($bytes + $bytes) ; bytes($string)""",
    "duration": """duration($Duration)

        ($duration + $duration) ; ($duration - $duration) ; ($timestamp - $timestamp) ; duration($string)
        ($ints.map(x, duration('1s')).sum() + $duration)""",
    "timestamp": """timestamp($Timestamp)

        ($timestamp + $duration) ; ($duration + $timestamp) ; ($timestamp - $duration) ; timestamp($int)""",
    "quantity": """quantity($Quantity) ; quantity($Quantity) ; device.capacity[$Domain].memory

        $quantity.add($quantity) ; $quantity.sub($quantity) ; $quantity.add($Int) ; $quantity.sub($Index)
        quantity($OddQuantity) ; device.capacity['pci'].?lanes.orValue($quantity)""",
    "semver": """semver($Version) ; $domain.firmware

        semver($OddVersion, true) ; semver($Version, $bool)""",
    "ip": """ip($Ip)

        ip($Ip) ; $cidr.ip()""",
    "cidr": """cidr($Cidr)

        cidr($Cidr) ; $cidr.masked()""",
    "url": """url($Url)

        url($Url) ; url($Url) ; url($OddUrl)""",
    "ints": """[$Int, $Index, $Index] ; [$Index, $Index,] ; [$Int] ; lists.range($Index)

        [int($int), int($int)] ; [?$typed, ?$typed] ; ($ints + $ints) ; $ints.filter(x, $bool@x=int)
        $ints.map(x, $int@x=int) ; $strings.map(s, $bool@s=string, $int@s=string) ; $ints.sort()
        $ints.reverse() ; $ints.transformList(i, x, $int@i=int@x=int)
        $ints.transformList(i, x, $bool@i=int@x=int, i) ; $map.transformList(s, x, x).sort()
        $ints.distinct() ; $ints.slice($Index, $Index) ; [$ints].flatten() ; [[$ints]].flatten(2)
        $ints.sortBy(x, -x) ; optional.unwrap([$option]) ; [$option].unwrapOpt()""",
    "strings": """[$String, $String] ; [$String, $String, $String]

        [string($string), $String] ; $string.split($string) ; $string.split($String, $Index)
        $strings.sort() ; $string.findAll($Pattern) ; $string.findAll($Pattern, $Index)
        $domain.map(s, s).sort() ; $domains.filter(s, $bool@s=string).sort() ; $ints.map(x, $string@x=int)
        $strings.distinct()""",
    "map": """{'a': $Int, 'b': $Index} ; {$String: $Int}

        {string($string): int($int), 'a': 1} ; {?'a': $option}
        $map.transformMap(s, x, $int@s=string@x=int) ; $map.transformMap(s, x, $bool@s=string@x=int, x)
        $strings.transformMapEntry(i, s, {s: i})
        $map.transformMapEntry(s, x, $bool@s=string@x=int, {s + 'x': x})""",
    "option": """optional.of($Int) ; $domain.?index ; $domain[?'cores'] ; $domains[?$Domain].index

        optional.of($int) ; optional.ofNonZeroValue($int) ; $option.or($option)
        $option.or(optional.none()) ; $ints[?$Index] ; $map.?a ; $map[?$string] ; $ints.first()
        $ints.last() ; $any.?a ; $option.optMap(x, $int@x=int) ; $option.optFlatMap(x, $option@x=int)
        optional.of($map).a""",
    # kube-scheduler 1.34 crashes on a literal in which `?` comes before a value of type `dyn`.
    "typed": """optional.of($Int)

        optional.none().or($option)""",
    "domains": """device.attributes

        device.attributes ; dyn(device).attributes ; [device.attributes][0]""",
    "domain": """$domains[$Domain]

        $domains[$Domain] ; $domains[$Domain] ; $domains[$Domain] ; $domains[?$Domain].value()
        $domains.pci""",
    "any": """dyn($domain.$Name) ; dyn($domain.mixed) ; dyn($Int) ; dyn($String)

        dyn($int) ; dyn($uint) ; dyn($double) ; dyn($string) ; dyn($bool) ; dyn($bytes) ; dyn($semver)
        dyn($quantity) ; dyn($ints) ; dyn($map) ; dyn($duration) ; dyn($timestamp) ; dyn($ip) ; dyn(null)""",
}
RULES = {
    kind: [re.split(r" ; |\n +", part.strip()) for part in rules.split("\n\n")]
    for kind, rules in _RULES.items()
}
_RULES_OF_EVERY_TYPE = [
    "($bool ? $T : $T)",
    "cel.bind(g, $domain, $T@g=domain)",
    "cel.bind(g, $domain, $T@g=domain)",
    "cel.bind(all, $domains, $T@all=domains)",
    "cel.bind(x, $int, $T@x=int)",
    "cel.bind(v, $any, $T@v=any)",
]
_HOLE = re.compile(r"\$([A-Za-z]+)((?:@\w+=[a-z]+)*)")
_SHOWN = ["string($int)"] * 4 + ["string($string)"] * 4 + ["string($double)", "string($uint)"]
_SHOWN += ["'%s'.format([$ints])", "'%s'.format([$strings])", "'%s'.format([$map])"]


def selector(dice):
    """A condition, or else the look-up of a value as a key that is missing, so that the error shows it."""
    rule = "$bool" if dice.chance(0.5) else f"{{'?': true}}['=' + {dice.choice(_SHOWN)}]"
    return _filled(dice, rule, dice.choice([1, 1, 2, 2, 3, 4]), {})


def _filled(dice, rule, depth, scope):
    def fill(hole):
        if hole[1] in TERMINALS:
            return dice.choice(TERMINALS[hole[1]])
        declared = dict(each.split("=") for each in hole[2].split("@")[1:])
        return _expression(dice, hole[1], depth, scope | declared)

    return _HOLE.sub(fill, rule)


def _expression(dice, kind, depth, scope):
    variables = [name for name, its_kind in scope.items() if its_kind == kind]
    if variables and dice.chance(0.6):
        return dice.choice(variables)
    ending, continuing = RULES[kind]
    if depth <= 0:
        rule = dice.choice(ending)
    elif kind == "typed":
        rule = dice.choice(continuing)
    elif dice.chance(0.12):
        return _filled(dice, dice.choice(_RULES_OF_EVERY_TYPE).replace("$T", f"${kind}"), depth - 1, scope)
    else:
        rule = "$any" if dice.chance(0.02) else dice.choice(continuing)
    text = _filled(dice, rule, depth - dice.choice([1, 1, 2]), scope)
    return f"({text})" if text[0] in "-!" else text


def device(dice):
    """Any attribute may be missing, and the type of `mixed` varies."""

    def value(kind):
        choices = {
            "int": [0, 1, 2, 7, -1, 108],
            "string": _STRINGS,
            "bool": [True, False],
            "version": _VERSIONS.split("|"),
        }
        return {kind: dice.choice(choices[kind])}

    kinds = {
        "index": "int",
        f"{DRIVER}/cores": "int",
        "model": "string",
        "family": "string",
        "healthy": "bool",
    }
    kinds |= {"firmware": "version", "mixed": dice.choice(["int", "string", "bool", "version"])}
    kinds |= {"pci/index": "int", "pci/model": "string"} if dice.chance(0.7) else {}
    capacities = [name for name in ("memory", "pci/lanes") if dice.chance(0.9)]
    return {
        "name": "d",
        "attributes": {name: value(kind) for name, kind in kinds.items() if dice.chance(0.93)},
        "capacity": {name: {"value": dice.choice(_QUANTITIES.split("|"))} for name in capacities},
        "allowMultipleAllocations": dice.chance(0.5),
    }

"""Selectors, and their values on one device. The differential test puts the same ones to kube-scheduler."""

from tests.devices.manifests import DRIVER, device

DEVICE = {
    **device(
        "d", model="Kestrel-80", cores=108, ok=True, firmware={"version": "2.10.0-rc.2+b7"}, **{"pci/bus": 3}
    ),
    "capacity": {"memory": {"value": "80Gi"}, "example.com/share": {"value": "1500m"}},
}
_A = f"device.attributes['{DRIVER}']"
_MEMORY = f"device.capacity['{DRIVER}'].memory"

TRUE = [
    f"device.driver == '{DRIVER}' && {_A}.ok && {_A}.cores > 100.5 && device.attributes.pci.bus == 3",
    "device.attributes['nobody.example.com'].size() == 0 && !has(device.capacity['x' + '.io'].memory)",
    f"!('x.io' in device.attributes) && !has(device.attributes['x.io'].a) && '{DRIVER}' in device.attributes",
    f"{_MEMORY}.asApproximateFloat() > 80 && {_A}.cores + 1 < 109.5 && 2u >= 2 && sets.contains([1], [1])",
    f"cel.bind(a, {_A}, 1 < 1.5 && a.?absent.orValue(true) && has(a.ok) && ip.isCanonical('::1'))",
    "device.attributes.size() == 2 && device.attributes.exists(domain, domain == 'pci')",
    "!has(device.attributes.absent.a) && device.attributes[['pci'][0]]['bus'] == 3",
    "device.attributes[?'x.io'].hasValue() && !device.attributes[?'x.io'].a.hasValue()",
    f"{_A}.?absent.orValue(7) == 7 && ({_A}.absent == 1 || true)",
    r"""'\'device.attributes['.size() == 19 && r".indexOf(\d".size() == 11 // it's [""",
    f"cel.bind(a, {_A}, a.model.lowerAscii().startsWith('kestrel') && a.model.split('-')[1] == '80')",
    f"{_MEMORY} == quantity('81920Mi') && {_MEMORY}.isGreaterThan(quantity('80G'))",
    f"{_MEMORY}.sub(quantity('79Gi')).add(1).asInteger() == 1073741825 && {_MEMORY}.isInteger()",
    "cel.bind(q, device.capacity['example.com'].share, !q.isInteger() && q.asApproximateFloat() == 1.5)",
    "sign(quantity('-1m')) == -1 && quantity('1e3').compareTo(quantity('1k')) == 0",
    "isQuantity('1.5Gi') && !isQuantity('1.5GiB') && !isQuantity(' 1') && !isQuantity('')",
    f"{_A}.firmware == semver('2.10.0-rc.2') && {_A}.firmware.isLessThan(semver('2.10.0-rc.11'))",
    f"{_A}.firmware.isGreaterThan(semver('2.9.0')) && {_A}.firmware.isLessThan(semver('2.10.0'))",
    f"[{_A}.firmware.major(), {_A}.firmware.minor(), {_A}.firmware.patch()] == [2, 10, 0]",
    "semver('1.0.0-1').isLessThan(semver('1.0.0-a')) && semver('1.0.0-a').isLessThan(semver('1.0.0-a.0'))",
    "!isSemver('v1.0') && isSemver('v1.0', true) && semver('v01.2', true) == semver('1.2.0')",
    f"{_A}.model.matches('^K.*[0-9]+$') && {_A}.model.find('[[:digit:]]+') == '80' && 'a'.find('b') == ''",
    "'a1b22'.findAll('([a-z])([0-9]+)') == ['a1', 'b22'] && 'a1b22'.findAll('[0-9]', 2) == ['1', '2']",
    f"{_A}.model.substring(8, 10) == '80' && {_A}.model.substring(8) == '80' && {_A}.model.charAt(9) == '0'",
    f"{_A}.model.indexOf('e') == 1 && 'abab'.indexOf('a', 1) == 2 && 'abab'.lastIndexOf('ab', 1) == 0",
    "' a '.trim().upperAscii().replace('A', 'b') == 'b'",
    "'%s=%d'.format(['a', 1]) == 'a=1' && strings.quote('a') == '\"a\"'",
    f"[1, 108, 108].indexOf({_A}.cores) == 1 && [7, 7].lastIndexOf(7) == 1 && [1].indexOf(2) == -1",
    "[1, 2, 2].isSorted() && [3, 1].min() == 1 && [3, 1].max() == 3 && [1.5, 2.0].sum() == 3.5",
    "sets.contains([1, 2], [2]) && sets.intersects([1], [1, 3]) && sets.equivalent([1, 1], [1])",
    "[5, 6].all(i, v, v == i + 5) && {'a': 1}.transformList(k, v, v + 1) == [2]",
    "cel.bind(u, url('https://[::1]:80/a b?k=1&k=2'), u.getHost() == '[::1]:80' && u.getHostname() == '::1' "
    "&& u.getPort() == '80' && u.getEscapedPath() == '/a%20b' && u.getQuery() == {'k': ['1', '2']})",
    "isURL('/path') && !isURL('../up') && !isURL('https://a:b:c/') && url('ftp://a').getScheme() == 'ftp'",
    "ip('127.0.0.1').isLoopback() && ip('fe80::1').family() == 6 && ip('10.0.0.1').isGlobalUnicast()",
    "!isIP('::ffff:1.2.3.4') && !isIP('01.2.3.4') && !ip.isCanonical('2001:DB8::1')",
    "ip('ff02::1').isLinkLocalMulticast() && ip('169.254.0.1').isLinkLocalUnicast()",
    "ip('::').isUnspecified() && !ip('255.255.255.255').isGlobalUnicast()",
    "cidr('10.0.0.0/8').containsIP('10.1.2.3') && !cidr('10.0.0.0/8').containsCIDR(cidr('10.0.0.0/7'))",
    "cidr('10.1.0.1/8').masked() == cidr('10.0.0.0/8') && cidr('10.1.0.1/8').ip() == ip('10.1.0.1')",
    f"cel.bind(g, {_A}, g.model == 'Kestrel-80' && g.cores > 0 && g.ok && g.firmware.major() == 2)",
    "cel.bind(all, device.attributes, !has(all['x.io'].a) && all[?'x.io'].hasValue() && has(all.absent))",
    "cel.bind(d, device, [d.capacity].all(each, each['x.io'].size() == 0)) && cel.bind(x, 1 / [0][0], true)",
    "{'a': 1}.transformMap(k, v, v + 1) == {'a': 2} && ['a'].transformMapEntry(i, s, {s: i}) == {'a': 0}",
    "optional.unwrap([optional.of(1), optional.none()]) == [1] && [?optional.none(), 2].first().value() == 2",
    "format.dns1123Label().validate('A').hasValue() && format.named('uuid').hasValue()",
    "string(ip('2001:DB8::1')) == '2001:db8::1' && string(cidr('10.1.0.1/8')) == '10.1.0.1/8'",
    f"{_MEMORY} != dyn(1) && !quantity('1000m').isInteger() && !quantity('1Pi').isInteger()",
    "'%f %e %s'.format([1234.5, 3.0, [1.5]]) == '1,234.500000 3.000000\u00d710⁰⁰ [1.500000]'",
    "'é€'.findAll('') == ['', '', ''] && 'aé'.findAll('$') == [''] && 'aa'.findAll('^a') == ['a']",
    "'ab'.findAll('.', 0) == [] && 'ab'.findAll('.', -2) == ['a', 'b'] && 'ab'.find('(?P<n>b)') == 'b'",
    r"'a\x00b'.find('a.b') == 'a\x00b' && 'abc'.findAll('b*') == ['', 'b', '']",
    "[1.5].filter(x, x < 0.0).sum() + 1.0 == 1.0 && -7 / 2 == -3 && -7 % 2 == -1 && string(1e6) == '1e+06'",
    "timestamp('2025-07-01T01:30:00+05:30').getHours() == 20 && string(duration('1h1ms')) == '3600.001s'",
    "(" * 100 + " + ".join("1" * 100) + ")" * 100 + " == 100",
    "cidr('::/0').prefixLength() == 0 && !isCIDR('10.0.0.0') && !cidr('::/0').containsIP(ip('1.2.3.4'))",
]
# Kubernetes 1.34 does not admit these, as too new or as of unknown cost.
TRUE_BUT_NOT_ADMITTED = [
    "[2, 1, 2].distinct().sort() == [1, 2] && [[1], [2]].flatten().reverse().slice(0, 1) == [2]",
    "['a', 'b'].join('-') == 'a-b' && ['a', 'a'].lastIndexOf('a') == 1",
    f"{_A}.model.includes('Kestrel-80') && !{_A}.model.includes('Kestrel') && !{_A}.firmware.includes(1)",
    f"[1, 108].includes({_A}.cores) && ![1].includes(true) && {_A}.ok.includes(true) && ![].includes(1)",
    "lists.range(101).all(a, lists.range(101).all(b, true))",
]
FALSE = [f"{_A}.cores == '108'", f"{_MEMORY} == quantity('80G')", f"{_A}.firmware == semver('2.10.0')"]
FAILING = [
    f"{_A}.absent == 1",
    "device.attributes['x.io'].absent",
    f"{_A}.cores",
    f"{_A}.firmware >= {_A}.firmware",
    f"{_A}.model.isLessThan(semver('1.0.0'))",
    f"quantity({_A}.model).isInteger()",
    f"{_A}.model.substring(0, 11) == ''",
    "device.capacity['example.com'].share.asInteger() == 1",
    f"{_A}.firmware == '2.10.0'",
    f"{_A}.firmware in ['2.10.0'] || true",
    "quantity('2') == quantity('1').add(1)",
    f"{_A}.cores * 9223372036854775807 > 0",
    "{1: true}[dyn(true)]",
]

"""IP addresses and CIDRs."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address

from scheduler.plugins.devices.cel.library.table import Table, succeeds
from scheduler.plugins.devices.cel.values import CIDR, IP

STEPS, LENGTH_PER_STEP = 30, 1


def _address(ip: IP | str) -> IPv4Address | IPv6Address:
    if isinstance(ip, IP):
        return ip.address
    address = ip_address(ip)
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address.scope_id):
        raise ValueError(f"{ip!r} has a zone or is an IPv4-mapped address")
    return address


def _cidr(cidr: CIDR | str) -> CIDR:
    if isinstance(cidr, CIDR):
        return cidr
    text, _, length = cidr.partition("/")
    address = _address(text)
    if not re.fullmatch(r"0|[1-9][0-9]{0,2}", length) or int(length) > address.max_prefixlen:
        raise ValueError(f"{cidr!r} is not a CIDR")
    return CIDR(address, int(length))


def _masked(address: IPv4Address | IPv6Address, length: int) -> CIDR:
    host_bits = address.max_prefixlen - length
    return CIDR(type(address)(int(address) >> host_bits << host_bits), length)


def _contains_ip(cidr: CIDR, ip: IP | str) -> bool:
    address = _address(ip)
    return address.version == cidr.address.version and (
        _masked(address, cidr.length) == _masked(cidr.address, cidr.length)
    )


def _contains_cidr(cidr: CIDR, other: CIDR | str) -> bool:
    inner = _cidr(other)
    return inner.length >= cidr.length and _contains_ip(cidr, IP(inner.address))


def _is_link_local_multicast(ip: IP) -> bool:
    octets = ip.address.packed
    return octets[:3] == b"\xe0\0\0" if len(octets) == 4 else (octets[0], octets[1] & 0xF) == (0xFF, 2)


def _is_global_unicast(ip: IP) -> bool:
    address = ip.address
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and str(address) != "255.255.255.255"


FUNCTIONS: Table = {
    "ip(string)": lambda text: IP(_address(text)),
    "isIP(string)": succeeds(_address),
    "ip::isCanonical(string)": lambda text: str(_address(text)) == text,
    "string(ip)": lambda ip: str(ip.address),
    "ip.family()": lambda ip: ip.address.version,
    "ip.isUnspecified()": lambda ip: ip.address.is_unspecified,
    "ip.isLoopback()": lambda ip: ip.address.is_loopback,
    "ip.isLinkLocalUnicast()": lambda ip: ip.address.is_link_local,
    "ip.isLinkLocalMulticast()": _is_link_local_multicast,
    "ip.isGlobalUnicast()": _is_global_unicast,
    "cidr(string)": _cidr,
    "isCIDR(string)": succeeds(_cidr),
    "string(cidr)": lambda cidr: f"{cidr.address}/{cidr.length}",
    "cidr.containsIP(ip|string)": _contains_ip,
    "cidr.containsCIDR(cidr|string)": _contains_cidr,
    "cidr.ip()": lambda cidr: IP(cidr.address),
    "cidr.masked()": lambda cidr: _masked(cidr.address, cidr.length),
    "cidr.prefixLength()": lambda cidr: cidr.length,
}

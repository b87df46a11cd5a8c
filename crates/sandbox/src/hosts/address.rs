//! Which addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub fn is_public_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// Whether a name is of a kind that only a private network resolves.
pub fn is_private_name(name: &str) -> bool {
    const ENDINGS: [&str; 10] =
        ["arpa", "corp", "home", "internal", "intranet", "lan", "local", "localdomain", "localhost", "svc"];
    name.trim_end_matches('.').rsplit_once('.').is_none_or(|(_, ending)| ENDINGS.contains(&ending))
}

/// If the interfaces cannot be listed, any address may be this machine's.
pub(super) fn is_this_machine(address: IpAddr) -> bool {
    if_addrs::get_if_addrs().map_or(true, |interfaces| interfaces.iter().any(|each| each.ip() == address))
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0 | 224.., ..] // this host, multicast, reserved, broadcast
            | [100, 64..=127, ..] // carrier-grade NAT
            | [192, 0, 0, _] // protocol assignments
            | [198, 18 | 19, ..] // benchmarking
            | [168, 63, 129, 16] // Azure's platform services
    );
    !(special
        || address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // IPv4-mapped, NAT64 and 6to4 lead to the IPv4 address in them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        // Teredo, other protocol assignments, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        // ISATAP.
        [0x2000..0x4000, _, _, _, 0 | 0x200, 0x5efe, high, low] => embedded(high, low),
        // Only this block is global unicast.
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_all(public: bool, addresses: &str) {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public_address(address.parse().unwrap()), public, "{address}");
        }
    }

    #[test]
    fn special_ranges_are_not_public() {
        assert_all(
            false,
            "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.9.9.9 169.254.0.1 172.16.0.0 172.31.255.255
             192.0.0.8 192.168.1.1 198.19.0.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
             :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::127.0.0.1 64:ff9b:1::8.8.8.8
             2002:c0a8:101:: 2001::1 2001:db8::1 2600::5efe:10.0.0.1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1",
        );
    }

    #[test]
    fn their_neighbours_are() {
        assert_all(
            true,
            "1.0.0.0 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.0.1.1 223.255.255.255
             ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808:: 2001:200::1 2600::1",
        );
    }
}

// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

/// Writes a value keyed by an address, in each of the ways that contracts lay out storage.
contract Layouts {
    struct Position {
        uint256 opened;
        uint256 size;
        uint256 debt;
    }

    mapping(address => uint256) flat; // slot 0
    mapping(address => mapping(address => uint256)) nested; // slot 1
    mapping(address => Position) positions; // slot 2
    mapping(address => uint256[]) lists; // slot 3
    mapping(string => uint256) named; // slot 4

    function setFlat(address who, uint256 value) external {
        flat[who] = value;
    }

    function setNested(address outer, address inner, uint256 value) external {
        nested[outer][inner] = value;
    }

    /// Writes at offset 2.
    function setMember(address who, uint256 value) external {
        positions[who].debt = value;
    }

    function push(address who, uint256 value) external {
        lists[who].push(value);
    }

    function setNamed(string calldata name, uint256 value) external {
        named[name] = value;
    }

    /// Hashes slot 5 and then the key, as Vyper does.
    function setSlotFirst(address who, uint256 value) external {
        _store(keccak256(abi.encode(5, who)), value);
    }

    /// Hashes the key's 20 bytes and a 12-byte seed as one word, in the manner of Solady.
    function setPacked(address who, uint256 value) external {
        _store(keccak256(abi.encodePacked(who, uint96(0x5eed))), value);
    }

    /// Hashes `size` zero bytes, and writes at that hash and in the flat mapping.
    function setAfterHashing(uint256 size, address who, uint256 value) external {
        _store(keccak256(new bytes(size)), value);
        flat[who] = value;
    }

    /// Hashes `seed` again and again, and writes at the last hash.
    function setChained(bytes32 seed, uint256 rounds, uint256 value) external {
        for (uint256 i = 0; i < rounds; i++) {
            seed = keccak256(abi.encode(seed));
        }
        _store(seed, value);
    }

    /// Writes at `slot`, after a call that hashes `input` and reverts.
    function setAfterRevertedHash(bytes calldata input, bytes32 slot, uint256 value) external {
        try this.hashAndRevert(input) {} catch {}
        _store(slot, value);
    }

    function hashAndRevert(bytes calldata input) external pure {
        revert(string(abi.encode(keccak256(input))));
    }

    function _store(bytes32 slot, uint256 value) private {
        assembly {
            sstore(slot, value)
        }
    }
}

/// Writes raw slots, and undoes writes in several ways.
contract Slots {
    event Written(address indexed by, uint256 indexed slot, uint256 value);

    function set(uint256 slot, uint256 value) public {
        assembly {
            sstore(slot, value)
        }
        emit Written(msg.sender, slot, value);
    }

    /// Sets `count` slots from `first` on.
    function fill(uint256 first, uint256 count, uint256 value) external {
        for (uint256 slot = first; slot < first + count; slot++) {
            assembly {
                sstore(slot, value)
            }
        }
    }

    function setAndRevert(uint256 slot, uint256 value) external {
        set(slot, value);
        revert("undone");
    }

    /// Succeeds, though its one write is reverted.
    function setInRevertedCall(uint256 slot, uint256 value) external {
        try this.setAndRevert(slot, value) {} catch {}
    }

    function setAndRestore(uint256 slot, uint256 value) external {
        uint256 before;
        assembly {
            before := sload(slot)
        }
        set(slot, value);
        set(slot, before);
    }

    /// Sets a slot here and in another Slots.
    function setBoth(Slots other, uint256 slot, uint256 value) external {
        set(slot, value);
        other.set(slot, value);
    }
}

/// Holds ether and one slot until it self-destructs.
contract Mortal {
    uint256 public value = 1;

    constructor() payable {}

    function destroy(address payable heir) external {
        selfdestruct(heir);
    }
}

/// Creates Mortals, at addresses that depend on the salt.
contract Factory {
    function create(bytes32 salt) public payable returns (Mortal) {
        return new Mortal{salt: salt, value: msg.value}();
    }

    function createAndDestroy(bytes32 salt, address payable heir) external payable {
        create(salt).destroy(heir);
    }

    /// The new contract lives on, because its SELFDESTRUCT is reverted.
    function createAndSpare(bytes32 salt, address payable heir) external payable {
        Mortal mortal = create(salt);
        try this.destroyAndRevert(mortal, heir) {} catch {}
    }

    function destroyAndRevert(Mortal mortal, address payable heir) external {
        mortal.destroy(heir);
        revert("spared");
    }
}

/// Writes slots whose hashes the optimiser can work out ahead.
contract Constants {
    address constant TREASURY = address(0x7ea5);

    mapping(address => uint256) balances; // slot 0
    uint256[] items; // slot 1

    function payTreasury(uint256 value) external {
        balances[TREASURY] += value;
    }

    function pay(address who, uint256 value) external {
        balances[who] += value;
    }

    function push(uint256 value) external {
        items.push(value);
    }
}

// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";

/// OpenZeppelin's ERC-20, which anybody may mint. Balances are in slot 0 and allowances in slot 1.
contract Token is ERC20("Demo Token", "DEMO") {
    function mint(address to, uint256 amount) external {
        _mint(to, amount);
    }
}

/// Passes ether on. No receipt names the recipient.
contract Forwarder {
    function pay(address to) external payable {
        (bool paid,) = to.call{value: msg.value}("");
        require(paid, "the recipient refused");
    }
}

/// Keeps a score for each player, and logs nothing.
contract Scoreboard {
    mapping(address => uint256) public scores;

    function award(address player, uint256 points) external {
        scores[player] += points;
    }
}

/// A deposit address that sends on whatever it gets, so that its own balance never changes.
contract Sweeper {
    address public treasury;

    function setTreasury(address to) external {
        treasury = to;
    }

    receive() external payable {
        (bool paid,) = treasury.call{value: msg.value}("");
        require(paid, "the treasury refused");
    }
}

/// Claims to be Token, logs whatever transfer it is asked to, and keeps no balances.
contract Counterfeit {
    event Transfer(address indexed from, address indexed to, uint256 value);

    string public constant symbol = "DEMO";
    uint8 public constant decimals = 18;

    function transfer(address to, uint256 amount) external {
        emit Transfer(msg.sender, to, amount);
    }
}

// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {ERC721} from "@openzeppelin/contracts/token/ERC721/ERC721.sol";
import {ERC1155} from "@openzeppelin/contracts/token/ERC1155/ERC1155.sol";

/// OpenZeppelin's ERC-721, which anybody may mint. The first ID is 1.
contract NFT is ERC721("Demo NFT", "NFT") {
    uint256 public minted;

    function mint(address to) external {
        _mint(to, ++minted);
    }
}

/// OpenZeppelin's ERC-1155, which anybody may mint.
contract MultiToken is ERC1155("") {
    function mint(address to, uint256 id, uint256 amount) external {
        _mint(to, id, amount, "");
    }

    function mintBatch(address to, uint256[] calldata ids, uint256[] calldata amounts) external {
        _mintBatch(to, ids, amounts, "");
    }
}

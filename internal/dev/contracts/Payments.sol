// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

function send(address to, uint256 amount, bytes memory data) {
    (bool paid,) = to.call{value: amount}(data);
    require(paid, "the recipient refused");
}

/// Pays out what it is sent, in ways that a list of transfers can get wrong.
contract Payouts {
    function payEach(address[] calldata payees, uint256 amount) public payable {
        for (uint256 i = 0; i < payees.length; i++) {
            send(payees[i], amount, "");
        }
    }

    /// Pays `second`, after a payment to `first` that succeeds in a call that is then reverted.
    function payAfterRevert(address first, address second) external payable {
        try this.payAndRevert(first, msg.value) {} catch {}
        send(second, msg.value, "");
    }

    function payAndRevert(address payee, uint256 amount) external payable {
        send(payee, amount, "");
        revert("undone");
    }

    /// Pays by running a Forwarder's code. That frame shows the value too, and moves none.
    function payByDelegate(address forwarder, address payee) external payable {
        (bool paid,) = forwarder.delegatecall(abi.encodeWithSignature("pay(address)", payee));
        require(paid);
    }
}

/// Wraps ether, and logs no Transfer for that.
contract WrappedEther {
    event Deposit(address indexed owner, uint256 amount);
    event Withdrawal(address indexed owner, uint256 amount);

    mapping(address => uint256) public balanceOf;

    function deposit() external payable {
        balanceOf[msg.sender] += msg.value;
        emit Deposit(msg.sender, msg.value);
    }

    function withdraw(uint256 amount) external {
        balanceOf[msg.sender] -= amount;
        emit Withdrawal(msg.sender, amount);
        send(msg.sender, amount, "");
    }
}

/// Logs the whole amount, and delivers nine tenths.
contract FeeToken {
    event Transfer(address indexed from, address indexed to, uint256 value);

    mapping(address => uint256) public balanceOf;

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
        emit Transfer(address(0), to, amount);
    }

    function transfer(address to, uint256 amount) external {
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount - amount / 10;
        emit Transfer(msg.sender, to, amount);
    }
}

/// The flow of ether in ERC-4337, without its signatures: the wallet pays ahead, makes its call, and the bundler is repaid.
contract EntryPoint {
    function handleOp(SmartWallet wallet, uint256 prefund, address to, uint256 value, bytes calldata data) external {
        wallet.execute(address(this), prefund, "");
        try wallet.execute(to, value, data) {} catch {}
        send(msg.sender, prefund, "");
    }

    receive() external payable {}
}

/// Makes any call for anyone.
contract SmartWallet {
    function execute(address to, uint256 value, bytes calldata data) external {
        send(to, value, data);
    }

    receive() external payable {}
}

/// Keeps honest books, and answers symbol() and decimals() with whatever bytes it was made with.
contract NamedToken {
    event Transfer(address indexed from, address indexed to, uint256 value);

    mapping(address => uint256) public balanceOf;
    mapping(bytes4 => bytes) private answers;

    constructor(bytes memory symbol, bytes memory decimals) {
        answers[bytes4(keccak256("symbol()"))] = symbol;
        answers[bytes4(keccak256("decimals()"))] = decimals;
    }

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
        emit Transfer(address(0), to, amount);
    }

    fallback(bytes calldata) external returns (bytes memory) {
        return answers[msg.sig];
    }
}

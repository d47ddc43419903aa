"""thop's rules for recurrent layers, for `custom_ops`. They count the gates' element-wise work with the products."""

from typing import Any, NamedTuple

from torch.nn.utils.rnn import PackedSequence


class _Cell(NamedTuple):
    gates: int
    elementwise: int  # the operations for each hidden unit that combine the gates

    def operations(self, m: Any, input_size: int) -> int:
        """For one sample at one time. A gate has two products, their sum, and perhaps two biases."""
        gate = input_size + m.hidden_size + 1 + (2 if m.bias else 0)
        return m.hidden_size * (self.gates * gate + self.elementwise)


_RNN, _GRU, _LSTM = _Cell(gates=1, elementwise=0), _Cell(gates=3, elementwise=4), _Cell(gates=4, elementwise=4)


def _unrolled(cell: _Cell, m: Any, sequences: Any) -> int:
    """All layers and directions. A packed batch counts as if it were padded."""
    if isinstance(sequences, PackedSequence):
        positions = len(sequences.batch_sizes) * int(sequences.batch_sizes[0])
    else:
        positions = sequences.shape[0] * sequences.shape[1]
    directions = 2 if m.bidirectional else 1
    input_sizes = [m.input_size] + [directions * m.hidden_size] * (m.num_layers - 1)
    return positions * directions * sum(cell.operations(m, size) for size in input_sizes)


def count_rnn_cell(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += len(x[0]) * _RNN.operations(m, m.input_size)


def count_gru_cell(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += len(x[0]) * _GRU.operations(m, m.input_size)


def count_lstm_cell(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += len(x[0]) * _LSTM.operations(m, m.input_size)


def count_rnn(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += _unrolled(_RNN, m, x[0])


def count_gru(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += _unrolled(_GRU, m, x[0])


def count_lstm(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += _unrolled(_LSTM, m, x[0])

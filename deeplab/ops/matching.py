"""Minimum-cost assignment, for a whole batch inside a compiled step."""

from typing import NamedTuple

import tensorflow as tf

_NONE = -1


class _Search(NamedTuple):
    """Dijkstra's state for each problem of the batch."""

    distance: tf.Tensor  # [B, C] of each column from the new row
    parent: tf.Tensor  # [B, C] the column before it on that path
    settled: tf.Tensor  # [B, C]
    column: tf.Tensor  # [B] the last one settled
    done: tf.Tensor  # [B] whether that one is free


def match(cost: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """The column given to each `present` row of [B, R, C] costs, or -1; as int32 [B, R].

    As many rows as possible get a column of their own, at the least total cost. This is Jonker
    and Volgenant's shortest augmenting path method. Every pass of a search settles a new column,
    so it ends whatever the costs; a NaN counts as the highest cost.
    """
    batch, rows, columns = cost.shape
    cost = tf.stop_gradient(cost)
    finite = tf.math.is_finite(cost)
    largest = tf.reduce_max(tf.where(finite, tf.abs(cost), 0), axis=(1, 2), keepdims=True)
    cost = tf.where(finite, cost / tf.maximum(largest, 1e-30), tf.where(cost < 0, -1.0, 1.0))
    # Rows for which there is no column go to spare ones, which cost more than any.
    cost = tf.pad(cost, [[0, 0], [0, 0], [0, max(rows - columns, 0)]], constant_values=2.0)
    order = tf.argsort(tf.cast(~present, tf.int32), stable=True)
    count = tf.reduce_sum(tf.cast(present, tf.int32), axis=1)

    def add_row(turn: tf.Tensor, owner: tf.Tensor, price: tf.Tensor) -> tuple[tf.Tensor, ...]:
        row = tf.gather(order, turn, axis=1)
        search = _find_free_column(cost - price[:, None], owner, row, idle=turn >= count)
        length = _pick(search.distance, search.column)[:, None]
        price += tf.where(search.settled, search.distance - length, 0)
        return turn + 1, _shift_owners(owner, search, row), price

    shape = [batch, cost.shape[2]]
    start = (tf.constant(0), tf.fill(shape, _NONE), tf.zeros(shape))
    _, owner, _ = tf.while_loop(lambda turn, *_: turn < tf.reduce_max(count), add_row, start)
    owned = owner[:, None, :columns] == tf.range(rows)[:, None]
    return tf.reduce_max(tf.where(owned, tf.range(columns), _NONE), axis=2)


def _find_free_column(
    cost: tf.Tensor, owner: tf.Tensor, row: tf.Tensor, idle: tf.Tensor
) -> _Search:
    """The cheapest way to seat `row`, which may move other rows along. `cost` is net of prices."""
    columns = tf.range(owner.shape[1])

    def settle_nearest(search: _Search) -> tuple[_Search]:
        going = ~search.done[:, None]
        nearest = tf.argmin(tf.where(search.settled, float("inf"), search.distance), 1, tf.int32)
        settled = search.settled | (going & (columns == nearest[:, None]))
        displaced = _pick(owner, nearest)
        options = _pick(cost, displaced)
        through = options + (_pick(search.distance, nearest) - _pick(options, nearest))[:, None]
        better = going & (displaced != _NONE)[:, None] & ~settled & (through < search.distance)
        return (
            _Search(
                distance=tf.where(better, through, search.distance),
                parent=tf.where(better, nearest[:, None], search.parent),
                settled=settled,
                column=tf.where(search.done, search.column, nearest),
                done=search.done | (displaced == _NONE),
            ),
        )

    nowhere = tf.fill(owner.shape, _NONE)
    start = _Search(_pick(cost, row), nowhere, tf.zeros(owner.shape, tf.bool), nowhere[:, 0], idle)
    return tf.while_loop(lambda search: ~tf.reduce_all(search.done), settle_nearest, (start,))[0]


def _shift_owners(owner: tf.Tensor, search: _Search, row: tf.Tensor) -> tf.Tensor:
    """Walks back from the free column, handing each column to the owner of the one before."""
    columns = tf.range(owner.shape[1])

    def hand_over(column: tf.Tensor, owner: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        before = tf.where(column == _NONE, _NONE, _pick(search.parent, column))
        heir = tf.where(before == _NONE, row, _pick(owner, before))
        return before, tf.where(columns == column[:, None], heir[:, None], owner)

    start = (search.column, owner)
    return tf.while_loop(lambda column, _: tf.reduce_any(column != _NONE), hand_over, start)[1]


def _pick(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`values[b, index[b]]`. An index of -1 gives an entry that the caller must not use."""
    return tf.gather(values, tf.maximum(index, 0), batch_dims=1)

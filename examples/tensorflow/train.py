"""Fit a linear model with MultiWorkerMirroredStrategy, which reads TF_CONFIG.

Each worker's data says something about one weight only, so the fit needs them all.
"""

import json
import os

import tensorflow as tf


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    workers = strategy.num_replicas_in_sync
    truth = tf.range(1.0, workers + 1.0)
    with strategy.scope():
        weights = tf.Variable(tf.zeros(workers), aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)

    def step() -> None:
        context = tf.distribute.get_replica_context()
        inputs = tf.random.normal((64, workers)) * tf.one_hot(context.replica_id_in_sync_group, workers)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.linalg.matvec(inputs, weights - truth)))
        weights.assign_sub(0.2 * context.all_reduce("sum", tape.gradient(loss, weights)))

    train = tf.function(lambda: strategy.run(step))
    for _ in range(50):
        train()

    tf.debugging.assert_near(weights, truth, atol=1e-3)
    task = json.loads(os.environ["TF_CONFIG"])["task"]
    print(f"{task['type']} {task['index']} of {workers} tasks fitted {[round(float(w), 2) for w in weights.numpy()]}")


if __name__ == "__main__":
    main()

"""`local`, cloche's default method: a mixture of experts.

The experts are simple forecasters that are fitted again at every forecast. Small pretrained gating networks weight
their predictions, given gating features that describe the situation. In the order of the computation:

    grid, kernels, context                the last 14 days on a 10-minute grid, with the gaps filled
    experts/                              analogue days, autoregression, and the response to weather
    target_features, covariate_features   the expert predictions and gating features, by name
    input_names, features                 the networks' list of inputs, and the arrays in that order
    network, examples, method             the gating networks, their training examples, and the `Method`

To add an input, compute it in a `*_features` module and append its name in `input_names`.
"""

# Each name is a header and its namespace.
models = {
  'keyword': [files('keyword.pbtxt'), '--run=init', '--fetch=scores'],
  'dense': [files('../../examples/dense_network.pbtxt'), '--fetch=y', '--shape=x=3,2'],
  'echo': [files('small.pbtxt'), '--run=init', '--fetch=echo'],
  'lookup': [files('small.pbtxt'), '--run=init', '--fetch=calls', '--fetch=picked'],
  'branches': [files('small.pbtxt'), '--fetch=chosen', '--fetch=places'],
  'recurrent': [files('../train/saved_models/recurrent/saved_model.pb')],
}
foreach name, words : models
  model_headers += custom_target(name + '_model', output: name + '.hpp', depfile: name + '.d',
    command: [model_compiler, words, '--compile', '@OUTPUT@', '--depfile', '@DEPFILE@'], build_by_default: false)
endforeach

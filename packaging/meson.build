install_subdir('../include/fuseflow', install_dir: get_option('includedir'))

# Each file finds the headers from its own place, so that an installation may be moved.
datadir = get_option('datadir')
is_movable = not (fs.is_absolute(datadir) or fs.is_absolute(get_option('includedir')))
to_prefix = ''
foreach folder : datadir.split('/')
  to_prefix += '../'
endforeach
headers = (is_movable ? to_prefix : get_option('prefix')) / get_option('includedir')

configure_file(input: 'fuseflow.pc.in', output: '@BASENAME@', install_dir: datadir / 'pkgconfig',
  configuration: {'version': meson.project_version(), 'headers': '${pcfiledir}/..' / headers})

foreach name : ['fuseflowConfig.cmake.in', 'fuseflowConfigVersion.cmake.in']
  configure_file(input: name, output: '@BASENAME@', format: 'cmake@', install_dir: datadir / 'cmake/fuseflow',
    configuration: {'version': meson.project_version(), 'headers': '../..' / headers})
endforeach

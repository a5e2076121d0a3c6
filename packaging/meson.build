install_subdir('../include/fuseflow', install_dir: get_option('includedir'))

# Each file finds the headers and the library from its own place, so that an installation may be moved.
datadir = get_option('datadir')
to_prefix = ''
foreach folder : datadir.split('/')
  to_prefix += '../'
endforeach
if fs.is_absolute(datadir)
  to_prefix = get_option('prefix')
endif
headers = to_prefix / get_option('includedir')
libraries = to_prefix / get_option('libdir')

foreach name : ['fuseflow.pc.in'] + (installs_library ? ['fuseflow-prebuilt.pc.in'] : [])
  configure_file(input: name, output: '@BASENAME@', install_dir: datadir / 'pkgconfig',
    configuration: {'version': meson.project_version(), 'headers': '${pcfiledir}/..' / headers,
      'libraries': '${pcfiledir}/..' / libraries})
endforeach

install_data('fuseflowCompileModel.cmake', install_dir: datadir / 'cmake/fuseflow')

foreach name : ['fuseflowConfig.cmake.in', 'fuseflowConfigVersion.cmake.in']
  configure_file(input: name, output: '@BASENAME@', format: 'cmake@', install_dir: datadir / 'cmake/fuseflow',
    configuration: {'version': meson.project_version(), 'headers': '../..' / headers,
      'libraries': '../..' / libraries, 'programs': '../..' / to_prefix / get_option('bindir'),
      'has_library': installs_library ? '1' : '0'})
endforeach

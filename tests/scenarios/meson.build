scenario_support = static_library('scenario-support', 'support.c', 'pattern.c', 'flow.c',
  include_directories: public_include)

foreach name : ['any_thread', 'churn', 'crowd', 'duplex', 'endpoint']
  executable(name, name + '.c',
    include_directories: public_include, link_with: scenario_support, dependencies: threads)
endforeach

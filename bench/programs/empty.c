/* A library that does nothing: preloading it shows what the loader alone costs. */
const char empty_library[] = "";

// One of the wheel's tools, whose code is in the library that they share.

int BATON_TOOL_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return BATON_TOOL_MAIN(argc, argv); }

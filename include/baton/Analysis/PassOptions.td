// The options that passes of several phases take.

#ifndef BATON_ANALYSIS_PASSOPTIONS_TD
#define BATON_ANALYSIS_PASSOPTIONS_TD

include "mlir/Pass/PassBase.td"

def WidthOption : Option<"width", "width", "unsigned", "0",
                         "The ranks of each stage; 0 for the program's own">;

def DeviceOption : Option<"device", "device", "::mlir::baton::Device",
                          "::mlir::baton::Device::Host", "`host` or `cuda`",
                          "::mlir::baton::getDeviceNames()">;
defvar TargetOptions = [
  DeviceOption,
  Option<"targetCpu", "target-cpu", "std::string", "",
         "The CPU to tile for; by default this one">
];

#endif // BATON_ANALYSIS_PASSOPTIONS_TD

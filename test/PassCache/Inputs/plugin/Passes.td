include "mlir/Pass/PassBase.td"

def Stamp : Pass<"stamp"> {
  let options = [
    Option<"option", "option", "int", "1000", "Added to the stamp">,
    Option<"script", "script", "std::string", "", "A file with a number to add">
  ];
}

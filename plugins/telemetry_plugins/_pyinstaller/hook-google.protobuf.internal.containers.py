excludedimports = ["numpy"]  # it is imported only by a method that numpy calls

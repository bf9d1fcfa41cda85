"""The accuracy and speed of `undup decontaminate`, beside other decontamination tools."""

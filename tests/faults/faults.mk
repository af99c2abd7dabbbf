# meshfitd with a disk that fails on demand, for the end-to-end tests.

comma := ,
FAULTY_CALLS := write pwrite fsync fdatasync ftruncate rename

$(BUILD)/tests/meshfitd-faulty: $(BUILD)/obj/daemon/main.c.o $(call objects,tests/faults) \
    $(DAEMON) $(PROTO)
	@$(call link,$(FAULTY_CALLS:%=-Wl$(comma)--wrap=%))
test-e2e: $(BUILD)/tests/meshfitd-faulty
